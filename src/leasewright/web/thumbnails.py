"""Small pictures of stored images. The server keeps none: the browser does.

An image comes from a site, so it is decoded in a process of its own, which has none of our settings
and can be ended when its time is up.
"""

import asyncio
import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fastapi import Response
from starlette.types import Receive, Scope, Send

from leasewright.errors import NotFound
from leasewright.model.limits import MB
from leasewright.model.records import Artifact
from leasewright.model.values import quoted
from leasewright.web import limits

_PROGRAM = Path(__file__).with_name("thumbnail_process.py")
# Not the routes' threads, so that a page full of pictures holds up no other request.
_MAKERS = ThreadPoolExecutor(2, "thumbnails")


class Thumbnail(Response):
    """It is made when it is sent, unless the caller has it already."""

    def __init__(
        self, file: Artifact, read: Callable[[], Iterable[bytes]], side: int, had: str | None
    ) -> None:
        etag = f'"{file.sha256}-{side}"'
        # The browser asks each time, since the file may be replaced or the token removed.
        self._kept = {"ETag": f"W/{etag}", "Cache-Control": "private, no-cache"}
        self._file, self._read, self._side = file, read, side
        super().__init__(None, 304 if etag in (had or "") else 200, self._kept)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        send_it = super().__call__
        if self.status_code != 304:
            picture = await asyncio.get_running_loop().run_in_executor(_MAKERS, self._make)
            send_it = Response(picture, 200, self._kept, "image/webp").__call__
        await send_it(scope, receive, send)

    def _make(self) -> bytes:
        if self._file.size > limits.THUMBNAIL_BYTES:
            raise self._none(f"it is larger than {limits.THUMBNAIL_BYTES // MB} MiB")
        try:
            return subprocess.run(
                [sys.executable, "-P", _PROGRAM, str(self._side)],
                input=b"".join(self._read()),
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={k: v for k, v in os.environ.items() if not k.startswith("LEASEWRIGHT_")},
                timeout=limits.THUMBNAIL_SECONDS,
                check=True,
            ).stdout
        except subprocess.TimeoutExpired:
            raise self._none(f"it was not read within {limits.THUMBNAIL_SECONDS} s") from None
        except subprocess.CalledProcessError:
            raise self._none("it is no image that can be read, or has too many pixels") from None

    def _none(self, why: str) -> NotFound:
        return NotFound(f"{quoted(self._file.name)} has no thumbnail: {why}. Ask for the file.")
