"""Takes a multipart request to a temporary folder. A sender's file name is only ever a label."""

import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, TypeVar

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.datastructures import FormData
from starlette.formparsers import MultiPartException, MultiPartParser

from leasewright.blobs.disk import disk_errors
from leasewright.errors import InvalidInput
from leasewright.model.values import quoted, safe_file_name
from leasewright.system import files
from leasewright.system.text import read_text
from leasewright.web import limits

M = TypeVar("M", bound=BaseModel)

FILE = {"type": "string", "format": "binary"}


@dataclass
class Upload:
    texts: dict[str, str] = field(default_factory=dict)
    files: dict[str, list[Path]] = field(default_factory=dict)

    def json(self, name: str, model: type[M]) -> M:
        """The only text field."""
        if list(self.texts) != [name]:
            raise InvalidInput(f"Send one text field, {name}, which holds JSON, beside the files.")
        try:
            return model.model_validate_json(self.texts[name])
        except ValidationError as error:
            errors = [each | {"loc": (name, *each["loc"])} for each in error.errors()]
            raise RequestValidationError(errors) from None

    def take_one(self, name: str) -> Path:
        paths = self.files.pop(name, [])
        if len(paths) != 1:
            raise InvalidInput(f"Send one file in the field {name}.")
        return paths[0]

    def refuse_other_files(self) -> None:
        if self.files:
            raise InvalidInput(f"This route takes no file in the field {quoted(min(self.files))}.")


@asynccontextmanager
async def received(request: Request) -> AsyncIterator[Upload]:
    # Any other form would be read into memory.
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise InvalidInput("Send this request as multipart/form-data.")
    upload = Upload()
    with tempfile.TemporaryDirectory(prefix="leasewright-upload-") as folder:
        async with _form(request) as form:
            for index, (name, part) in enumerate(form.multi_items()):
                if isinstance(part, str):
                    if name in upload.texts:
                        raise InvalidInput(f"The field {quoted(name)} is there twice.")
                    upload.texts[name] = part
                # A browser sends a file field that was left empty as a nameless, empty file.
                elif part.filename or part.size:
                    file_name = files.local_name(safe_file_name(part.filename or ""))
                    path = Path(folder, str(index), file_name)
                    await run_in_threadpool(_keep, part.file, path)
                    upload.files.setdefault(name, []).append(path)
        yield upload


class _Parser(MultiPartParser):
    """A field may come from a file, and Starlette takes whatever is not UTF-8 for Latin-1."""

    def on_part_end(self) -> None:
        super().on_part_end()
        name, part = self.items[-1]
        if isinstance(part, str):
            data = bytes(self._current_part.data)
            self.items[-1] = name, read_text(f"The field {quoted(name)}", data)


@asynccontextmanager
async def _form(request: Request) -> AsyncIterator[FormData]:
    most = {"max_files": limits.UPLOAD_FILES, "max_fields": 10, "max_part_size": limits.BODY_BYTES}
    try:
        async with aclosing(request.stream()) as body:
            form = await _Parser(request.headers, body, **most).parse()
    except MultiPartException as error:
        raise HTTPException(400, error.message) from None
    try:
        yield form
    finally:
        await form.close()


def _keep(source: IO[bytes], path: Path) -> None:
    with disk_errors("keep an upload"), source:
        path.parent.mkdir()
        with path.open("wb") as target:
            shutil.copyfileobj(source, target)


def documented(properties: dict[str, Any], required: list[str], **more: Any) -> dict[str, Any]:
    """The OpenAPI of a multipart body."""
    schema = {"type": "object", "properties": properties, "required": required, **more}
    return {
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}
    }


def json_field(model: type[BaseModel]) -> dict[str, Any]:
    return {
        "type": "string",
        "contentMediaType": "application/json",
        "contentSchema": model.model_json_schema(),
    }
