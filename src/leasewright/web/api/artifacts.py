"""Streams what a job saved. It came from a site, so none of it may run as our page."""

import hashlib
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Response
from fastapi.responses import StreamingResponse

from leasewright.blobs.disk import disk_errors
from leasewright.errors import NotFound
from leasewright.model.limits import MB
from leasewright.model.records import Artifact
from leasewright.model.values import quoted
from leasewright.web import limits
from leasewright.web.api.common import JobId, TheClient
from leasewright.web.thumbnails import Thumbnail

router = APIRouter(prefix="/jobs/{id}", tags=["artifacts"])

# Types that hold no script. Anything else, HTML and SVG above all, is a download.
PREVIEWS = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".avif": "image/avif",
    ".mp4": "video/mp4",
    ".m4v": "video/mp4",
    ".mov": "video/quicktime",
    ".webm": "video/webm",
    ".mp3": "audio/mpeg",
    ".m4a": "audio/mp4",
    ".ogg": "audio/ogg",
    ".wav": "audio/wav",
}
_DOWNLOAD = "application/octet-stream"
# A video opened in a tab of its own loads itself again, and needs its origin for the cookie.
_INERT = (
    "default-src 'none'; media-src 'self'; style-src 'unsafe-inline'; frame-ancestors 'none'; "
    "sandbox allow-same-origin allow-downloads"
)
_ONE_RANGE = re.compile(r"bytes=(\d{0,19})-(\d{0,19})", re.ASCII)
BYTES: dict[str, Any] = {"content": {"*/*": {"schema": {"type": "string", "format": "binary"}}}}
PNG: dict[str, Any] = {"content": {"image/png": {}}}
_PICTURE: dict[str, Any] = {"content": {"image/png": {}, "image/webp": {}}}
_SIDE = Query(
    ge=16,
    le=limits.THUMBNAIL_SIDE,
    description="Give an image as a WebP whose longer side has at most this many pixels.",
)
Side = Annotated[int | None, _SIDE]
Condition = Annotated[str | None, Header()]


def preview_type(name: str) -> str | None:
    """The media type that this artifact is shown with, if it is safe to show."""
    return PREVIEWS.get(PurePosixPath(name).suffix.lower())


def file_headers(name: str, *, inline: bool = False) -> dict[str, str]:
    plain = re.sub(r"[^A-Za-z0-9._ -]", "_", name)
    return {
        "Content-Disposition": f"{'inline' if inline else 'attachment'}; "
        f"filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}",
        "Content-Security-Policy": _INERT,
    }


def send_file(name: str, media_type: str, write: Callable[[Path], object]) -> StreamingResponse:
    """The file is written whole before the answer starts, so that an error is still an error."""
    with ExitStack() as unless_sent, disk_errors("keep the export in the temporary folder"):
        folder = unless_sent.enter_context(tempfile.TemporaryDirectory())
        write(path := Path(folder, f"export{PurePosixPath(name).suffix}"))
        headers = file_headers(name) | {"Content-Length": str(path.stat().st_size)}
        chunks = _read(path, unless_sent.pop_all())
    return StreamingResponse(chunks, media_type=media_type, headers=headers)


def _read(path: Path, clean_up: ExitStack) -> Iterator[bytes]:
    with clean_up, path.open("rb") as file:
        while chunk := file.read(MB):
            yield chunk


def _span(header: str | None, size: int) -> tuple[int, int] | None:
    """The start and end of the one range asked for. HTTP lets us ignore any other request."""
    match = _ONE_RANGE.fullmatch(header or "")
    if not match or not any(match.groups()):
        return None
    first, last = match.groups()
    if not first:
        start, end = max(size - int(last), 0), size
    elif last and int(last) < int(first):
        return None
    else:
        start, end = int(first), min(int(last) + 1, size) if last else size
    if start >= end:
        detail = f"The range is outside the artifact's {size:,} bytes."
        raise HTTPException(416, detail, {"Content-Range": f"bytes */{size}"})
    return start, end


@dataclass
class _Delivery:
    """How the caller wants a stored file."""

    download: bool = False
    range: Annotated[str | None, Header()] = None
    if_range: Condition = None
    thumbnail: Side = None
    if_none_match: Condition = None

    def send(self, file: Artifact, stream: Callable[[int, int], Iterator[bytes]]) -> Response:
        if self.thumbnail:
            return Thumbnail(
                file, partial(stream, 0, file.size), self.thumbnail, self.if_none_match
            )
        etag, kind = f'"{file.sha256}"', preview_type(file.name)
        span = _span(self.range, file.size) if self.if_range in (None, etag) else None
        start, end = span or (0, file.size)
        headers = file_headers(file.name, inline=kind is not None and not self.download)
        headers |= {"Accept-Ranges": "bytes", "Content-Length": str(end - start), "ETag": etag}
        if span:
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{file.size}"
        status = 206 if span else 200
        return StreamingResponse(stream(start, end), status, headers, kind or _DOWNLOAD)


Delivery = Annotated[_Delivery, Depends()]


@router.get("/artifacts/{name}", response_class=Response, responses={200: BYTES, 206: BYTES})
def get_artifact(client: TheClient, id: JobId, name: str, delivery: Delivery) -> Response:
    """Images, videos and sounds are shown unless `download` is set. The ETag is the SHA-256."""
    artifact = next((each for each in client.jobs.get(id).artifacts if each.name == name), None)
    if artifact is None:
        raise NotFound(f"Job {id} has no artifact {quoted(name)}. Its record lists what it has.")
    return delivery.send(artifact, partial(client.jobs.stream, id, name))


@router.get("/screenshot", response_class=Response, responses={200: _PICTURE})
def get_screenshot(
    client: TheClient, id: JobId, thumbnail: Side = None, if_none_match: Condition = None
) -> Response:
    """The tab at the job's latest failure."""
    name, picture = f"job-{id}-failure.png", client.jobs.screenshot(id)
    if thumbnail:
        file = Artifact(name=name, size=len(picture), sha256=hashlib.sha256(picture).hexdigest())
        return Thumbnail(file, lambda: [picture], thumbnail, if_none_match)
    return Response(picture, 200, file_headers(name, inline=True), "image/png")


@router.get("/trace", response_class=StreamingResponse, responses={200: BYTES})
def get_trace(client: TheClient, id: JobId) -> StreamingResponse:
    """The job's latest Playwright trace. It has the profile's cookies."""
    return send_file(f"job-{id}-trace.zip", _DOWNLOAD, lambda path: client.jobs.trace(id, path))
