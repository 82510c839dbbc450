"""Speaks the protocol: lists the tools, calls them, and reports progress."""

import asyncio
import itertools
import json
import logging
from collections.abc import Sequence
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

from leasewright.agents.tool import Answer, Call, Effect, Tool
from leasewright.errors import LeasewrightError, message_of, with_hint
from leasewright.model.values import clip, quoted
from leasewright.version import VERSION

log = logging.getLogger("leasewright.agents")

_PROGRESS_EVERY = 1.0
_INSTRUCTIONS = (
    "These tools work in the user's own signed-in browser profiles, which other agents and queued "
    "jobs use at the same time. Prefer a task's tool to clicking: with a key, it is safe to "
    "repeat. Close your tabs when you are done. When an error says that a person must act, tell "
    "your user and do not try to get round it."
)


def make_server(tools: Sequence[Tool]) -> Server[Any]:
    by_name = {tool.name: tool for tool in tools}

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
            return _result(await by_name[request.name].run(call))
        except LeasewrightError as error:
            hint = error.hint and f"Tell your user, who can act at a terminal. {error.hint}"
            words = with_hint(message_of(error), hint)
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
    schema = {name: value for name, value in tool.schema.items() if name != "title"}
    return types.Tool(
        name=tool.name, description=tool.description, input_schema=schema, annotations=hints
    )


async def _report_progress(context: ServerRequestContext[Any], call: Call) -> None:
    for seconds in itertools.count(1):
        await asyncio.sleep(_PROGRESS_EVERY)
        await context.session.report_progress(seconds, message=call.status)


def _result(answer: Answer) -> types.CallToolResult:
    if png := answer.pop("png", None):
        picture = types.ImageContent(type="image", data=png, mime_type="image/png")
        return types.CallToolResult(content=[picture, *map(_text, answer.get("dialogs", ()))])
    # A model reads the tree better without JSON's escapes.
    facts = {name: value for name, value in answer.items() if name != "snapshot"}
    texts = [json.dumps(facts, ensure_ascii=False), answer.get("snapshot")]
    return types.CallToolResult(
        content=[*map(_text, filter(None, texts))], structured_content=answer
    )


def _text(text: str) -> types.TextContent:
    return types.TextContent(type="text", text=text.encode(errors="replace").decode())
