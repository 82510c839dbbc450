"""Limits on what a request may bring. `docs/http-api.md` lists them for users."""

import re

from leasewright.model.limits import GB, MB

BODY_BYTES = 4 * MB
BATCH_BYTES = 64 * MB
JSON_VALUES = 5_000_000
LOGIN_BYTES = 64 * MB
UPLOAD_BYTES = 5 * GB
UPLOAD_FILES = 1_000
SOCKET_MESSAGE_BYTES = 4 * MB
PAGE_SIZE = 1_000
WAIT_SECONDS = 300
THUMBNAIL_SIDE = 1_024
THUMBNAIL_BYTES = 64 * MB
THUMBNAIL_SECONDS = 10

# By path and not by content type, which the caller chooses: other bodies are read into memory.
_LARGER = {
    re.compile(r"/api/v1/jobs(/batch|(/\d+)?/edit|/\d+/again)?/upload"): UPLOAD_BYTES,
    re.compile(r"/new-batch/preview"): UPLOAD_BYTES,
    re.compile(r"/api/v1/jobs/batch|/api/v1/profiles/batch(/upload)?"): BATCH_BYTES,
    re.compile(r"/api/v1/profiles/[^/]+/login"): LOGIN_BYTES,
}


def body_limit(path: str) -> int:
    return next((size for paths, size in _LARGER.items() if paths.fullmatch(path)), BODY_BYTES)
