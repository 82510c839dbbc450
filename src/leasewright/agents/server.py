"""Speaks the protocol: lists the tools, calls them, and reports progress."""

import asyncio
import itertools
import logging
from collections.abc import Sequence
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

from leasewright.agents.answers import IMAGE_BYTES, Answers, as_json
from leasewright.agents.publishing import published
from leasewright.agents.tool import Answer, Call, Effect, Tool
from leasewright.errors import LeasewrightError, message_of, with_hint
from leasewright.model.values import clip, quoted
from leasewright.version import VERSION

log = logging.getLogger("leasewright.agents")

_PROGRESS_EVERY = 1.0
_PROGRESS_LENGTH = 500
_INSTRUCTIONS = (
    "These tools work in the user's own signed-in browser profiles, which other agents and queued "
    "jobs use at the same time. Prefer a task's tool to clicking: with a key, it is safe to "
    "repeat. Close your tabs when you are done. When an error says that a person must act, tell "
    "your user and do not try to get round it."
)


def make_server(tools: Sequence[Tool]) -> Server[Any]:
    answers = Answers()
    tools = [*map(published, (*tools, answers.tool))]
    by_name = {name: tool for tool in tools for name in tool.names}

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[*map(_described, tools)])

    async def call_tool(
        context: ServerRequestContext[Any], request: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if request.name not in by_name:
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {quoted(request.name)}.")
        client = context.session.client_params
        call = Call(request.arguments or {}, clip(client.client_info.name, 100) if client else "")
        reporting = asyncio.create_task(_report_progress(context, call))
        try:
            return _result(await by_name[request.name].run(call), answers)
        except BaseException as error:
            if _ends_the_call(error):
                raise
            words = answers.fit_error(_explained(error, request.name))
            return types.CallToolResult(content=[_text(words)], is_error=True)
        finally:
            reporting.cancel()

    return Server(
        "leasewright",
        version=VERSION,
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _described(tool: Tool) -> types.Tool:
    hints = types.ToolAnnotations(
        read_only_hint=tool.effect is Effect.READS,
        destructive_hint=tool.effect is Effect.ACTS,
        idempotent_hint=tool.repeatable,
        open_world_hint=True,
    )
    return types.Tool(
        name=tool.name,
        title=tool.title,
        description=tool.description,
        input_schema=tool.schema,
        annotations=hints,
    )


async def _report_progress(context: ServerRequestContext[Any], call: Call) -> None:
    for seconds in itertools.count(1):
        await asyncio.sleep(_PROGRESS_EVERY)
        await context.session.report_progress(seconds, message=clip(call.status, _PROGRESS_LENGTH))


def _ends_the_call(error: BaseException) -> bool:
    """Anything else would end the server, such as a `sys.exit` in a task's check of an argument."""
    if isinstance(error, asyncio.CancelledError):
        return bool((task := asyncio.current_task()) and task.cancelling())
    return isinstance(error, KeyboardInterrupt | GeneratorExit)


def _explained(error: BaseException, tool: str) -> str:
    if isinstance(error, LeasewrightError):
        hint = error.hint and f"Tell your user, who can act at a terminal. {error.hint}"
        return with_hint(message_of(error), hint)
    log.error("The tool %s failed", tool, exc_info=error)
    # Its message could hold anything, such as a password.
    return (
        f"The server met an unexpected {type(error).__name__} in {tool}, and its log has the "
        "details. Tell your user. The call may or may not have had its effect, so repeat a task "
        "only with the same key, and look at the page before you repeat an action."
    )


def _result(answer: Answer, answers: Answers) -> types.CallToolResult:
    """Some clients show their model only `content`, and others only `structuredContent`."""
    if image := answer.get("image"):
        facts = {k: v for k, v in answer.items() if k not in ("image", "mime_type")}
        if len(image) > IMAGE_BYTES:
            said = [facts.get("note"), "The picture is too large to send. Call snapshot."]
            return _result(facts | {"note": " ".join(filter(None, said))}, answers)
        picture = types.ImageContent(type="image", data=image, mime_type=answer["mime_type"])
        # Beside structured content, Claude Code would drop the picture.
        return types.CallToolResult(content=[picture, *_texts(answers.fit(facts))])
    answer = answers.fit(answer)
    return types.CallToolResult(content=[*_texts(answer)], structured_content=answer)


def _texts(answer: Answer) -> list[types.TextContent]:
    # A model reads the tree better without JSON's escapes.
    facts = {name: value for name, value in answer.items() if name != "snapshot"}
    return [*map(_text, filter(None, [as_json(facts) if facts else None, answer.get("snapshot")]))]


def _text(text: str) -> types.TextContent:
    return types.TextContent(type="text", text=text)
