"""Give a page's `fetch` its answer piece by piece, though interception takes only a whole one.

The page's call is answered early, with a stream that we feed. The intercepted request stays paused
until the answer is whole, and how it ends is how the stream ends.
"""

import asyncio
import base64
import contextlib
from typing import Any

from playwright.async_api import Frame, JSHandle, Page

from leasewright.browser.bounded import succeeds
from leasewright.browser.frames import ask_frames, first_answer
from leasewright.browser.send_once.senders import Answer

_CALL_TIMEOUT = 5.0
_OPEN = 'window[Symbol.for("leasewright.openStream")]'
_WATCH_FETCH = f"""(() => {{
    if ({_OPEN}) return;
    const waiting = new Set();
    window.fetch = new Proxy(window.fetch, {{apply(native, self, [input, init]) {{
        const whole = native.call(self, input, init);
        const option = name => init?.[name] ?? input?.[name];
        const method = String(option("method") ?? "GET").toUpperCase();
        const address = input?.url ?? input;
        if (method === "GET" || !URL.canParse(address, document.baseURI)) return whole;
        const url = new URL(address, document.baseURI).href.split("#")[0];
        return new Promise((resolve, reject) => {{
            const call = {{method, url, whole, resolve, option}};
            waiting.add(call);
            whole.then(resolve, reject).finally(() => waiting.delete(call));
        }});
    }}}});
    {_OPEN} = ({{method, asked, url, status, headers}}, onlyAsking) => {{
        const [call, twin] = [...waiting].filter(c => c.method === method && c.url === asked);
        if (!call || twin) return null;
        const head = new Headers(headers), foreign = new URL(url).origin !== origin;
        const allowed = head.get("access-control-allow-origin");
        const readable = call.option("credentials") === "include"
            ? allowed === origin && head.get("access-control-allow-credentials") === "true"
            : allowed === origin || allowed === "*";
        if (foreign && (!readable || call.option("mode") === "no-cors")) return null;
        if (onlyAsking) return true;
        waiting.delete(call);
        let stream;
        const body = new ReadableStream({{start: controller => {{ stream = controller; }}}});
        call.resolve(Object.defineProperties(new Response(body, {{status, headers: head}}), {{
            url: {{value: url}},
            redirected: {{value: url !== asked}},
            type: {{value: foreign ? "cors" : "basic"}},
        }}));
        call.whole.then(answer => answer.arrayBuffer()).then(() => stream.close())
            .catch(error => stream.error(error));
        return stream;
    }};
}})()"""
_FEED = "(stream, data) => stream.enqueue(Uint8Array.from(atob(data), c => c.charCodeAt(0)))"


async def watch_fetch(page: Page) -> None:
    await page.add_init_script(_WATCH_FETCH)
    await ask_frames(page.frames, lambda frame: frame.evaluate(_WATCH_FETCH), _CALL_TIMEOUT)


async def open_stream(
    page: Page, method: str, asked: str, url: str, answer: Answer
) -> JSHandle | None:
    """Answer the `fetch` that asked for one URL and was led to another, if the page has one."""
    head: dict[str, Any] = {"method": method, "asked": asked, "url": url}
    head |= {"status": answer.status, "headers": answer.headers}

    async def if_waiting(frame: Frame) -> Frame | None:
        return frame if await frame.evaluate(f"head => {_OPEN}?.(head, true)", head) else None

    # Two frames may have sent the same request, and only one of them may get this answer.
    if frame := await first_answer(page.frames, if_waiting, _CALL_TIMEOUT):
        with contextlib.suppress(Exception):
            async with asyncio.timeout(_CALL_TIMEOUT):
                stream = await frame.evaluate_handle(f"head => {_OPEN}?.(head)", head)
                if await stream.evaluate("stream => !!stream"):
                    return stream
    return None


async def feed(stream: JSHandle, data: bytes) -> bool:
    """False once the page has stopped reading."""
    return await succeeds(stream.evaluate(_FEED, base64.b64encode(data).decode()), 60)
