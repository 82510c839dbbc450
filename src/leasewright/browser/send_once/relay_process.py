"""Sends HTTP requests, each once and on a new connection, and passes on answers as they arrive.

It is run by file path, so it imports nothing of the package. It reads one request a line, as JSON.
For each it writes lines of `[id, kind, value]`: a `head`, any `data`, and an `end`. An `error`, or
`unsent` if the site was never reached, takes the place of whatever is left. Cookies go
apart from the other headers both ways, with a character for each byte.
"""

import base64
import json
import ssl
import sys
import threading
from functools import cache
from typing import Any

import httpx

_CONNECT_TIMEOUT = 10.0
_output = threading.Lock()


def _tell(request: dict[str, Any], kind: str, value: object = None) -> None:
    with _output:
        sys.stdout.write(json.dumps([request["id"], kind, value]) + "\n")
        sys.stdout.flush()


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


def _send(request: dict[str, Any]) -> None:
    begun = False

    def trace(step: str, details: dict[str, Any]) -> None:
        nonlocal begun
        begun = begun or step.endswith("send_request_headers.started")

    try:
        timeout = httpx.Timeout(request["timeout"], connect=_CONNECT_TIMEOUT)
        headers = [(name, value.encode()) for name, value in request["headers"].items()]
        if request["cookie"]:
            headers.append(("cookie", request["cookie"].encode("latin-1")))
        outgoing = httpx.Request(
            request["method"],
            request["url"],
            headers=headers,
            content=base64.b64decode(request["body"]),
            extensions={"timeout": timeout.as_dict(), "trace": trace},
        )
        with httpx.HTTPTransport(verify=_tls()) as transport:
            response = transport.handle_request(outgoing)
            raw = response.headers.raw
            cookies = [
                line.decode("latin-1") for name, line in raw if name.lower() == b"set-cookie"
            ]
            _tell(request, "head", [response.status_code, response.headers.multi_items(), cookies])
            for chunk in response.iter_bytes():
                _tell(request, "data", base64.b64encode(chunk).decode())
        _tell(request, "end")
    except Exception as error:
        # Its message may quote a header.
        _tell(request, "error" if begun else "unsent", type(error).__name__)


def main() -> None:
    _tls()  # Loading the certificates is slow, and the first request is yet to come.
    for line in sys.stdin.buffer:
        threading.Thread(target=_send, args=(json.loads(line),), daemon=True).start()


if __name__ == "__main__":
    main()
