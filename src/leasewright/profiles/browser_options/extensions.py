"""Packs an unpacked extension, from its folder or a ZIP file of it, for the store."""

import base64
import contextlib
import hashlib
import io
import json
import posixpath
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.values import clip
from leasewright.profiles.browser_options.entries import (
    as_list,
    as_path,
    read_file,
    refuse_twins,
)
from leasewright.system.text import read_text

_MANIFEST = "manifest.json"
# Chromium refuses a folder that has the last two, which macOS and Chromium itself leave behind.
_LEFT_OUT = re.compile(r"(^|/)(\.git|\.DS_Store|__MACOSX|_metadata)(/|$)")
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def read_extensions(value: object) -> tuple[list[str], Any]:
    packed = [_pack(source) for source in as_list("extensions", value)]
    refuse_twins("folders", [shown for shown, _ in packed])
    if sum(len(archive) for _, archive in packed) > limits.EXTENSION_BYTES:
        raise _too_large("The list of extensions")
    whole = {shown: base64.b64encode(archive).decode() for shown, archive in packed}
    return list(whole), whole


def _pack(source: object) -> tuple[str, bytes]:
    if not isinstance(source, bytes) and (folder := as_path("extension", source)).is_dir():
        name = f"The extension {folder}"
        files = _from_folder(name, folder)
    else:
        name, data = read_file("extension", source, limits.EXTENSION_BYTES)
        files = _from_zip(name, data)
    manifest = _manifest(name, files[_MANIFEST])
    title = _title(manifest, files)
    # Without a key its id comes from its path, and each launch would lose what it had stored.
    digest = hashlib.sha256(title.encode()).digest()
    manifest.setdefault("key", base64.b64encode(digest).decode())
    _name_worker_by_contents(manifest, files)
    files[_MANIFEST] = json.dumps(manifest).encode()
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return clip(f"{title} {manifest['version']}", limits.NAME_LENGTH), packed.getvalue()


def _name_worker_by_contents(manifest: dict[str, Any], files: dict[str, bytes]) -> None:
    """Under its old name, Chromium would run the copy that the profile's folder has cached."""
    with contextlib.suppress(KeyError, TypeError):
        path = posixpath.normpath(manifest["background"]["service_worker"]).lstrip("/")
        digest = hashlib.sha256(b"".join(files[each] for each in sorted(files))).hexdigest()
        files[renamed := f"{path}.{digest[:12]}.js"] = files[path]
        manifest["background"]["service_worker"] = renamed


def _from_folder(name: str, folder: Path) -> dict[str, bytes]:
    try:
        if not (folder / _MANIFEST).is_file():
            raise InvalidInput(f"{name} has no {_MANIFEST}. Give the folder that holds that file.")
        every = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
        kept = {key: path for key, path in every.items() if not _LEFT_OUT.search(key)}
        if linked := next((p for p in kept.values() if p.is_symlink() and p.is_dir()), None):
            raise InvalidInput(f"{name} links to a folder at {linked}. Put a copy there.")
        files = {key: path for key, path in kept.items() if path.is_file()}
        if sum(path.stat().st_size for path in files.values()) > limits.EXTENSION_BYTES * 4:
            raise _too_large(name)
        return {key: path.read_bytes() for key, path in files.items()}
    except OSError as error:
        raise InvalidInput(f"{name} cannot be read: {error.strerror}.") from None


def _from_zip(name: str, data: bytes) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(each.file_size for each in archive.infolist()) > limits.EXTENSION_BYTES * 4:
                raise _too_large(name)
            # Some Windows programs write backslashes.
            paths = {each: each.replace("\\", "/") for each in archive.namelist()}
            files = {
                path: archive.read(each)
                for each, path in paths.items()
                if not path.endswith("/") and not _LEFT_OUT.search(path)
            }
    except (zipfile.BadZipFile, zlib.error, RuntimeError, ValueError, EOFError, OSError):
        raise InvalidInput(f"{name} is neither a folder nor a ZIP file that opens.") from None
    manifests = [path for path in files if path.rpartition("/")[2] == _MANIFEST]
    if not manifests:
        raise InvalidInput(f"{name} has no {_MANIFEST}.")
    top = min(manifests, key=len).removesuffix(_MANIFEST)
    return {path.removeprefix(top): files[path] for path in files if path.startswith(top)}


def _parse(text: str) -> Any:
    """Chromium allows comments."""
    return json.loads(_STRING_OR_COMMENT.sub(lambda found: found[1] or "", text))


def _manifest(name: str, data: bytes) -> dict[str, Any]:
    text = read_text(f"{name} has a {_MANIFEST} that", data)
    try:
        manifest = _parse(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{name} has a {_MANIFEST} that is not JSON: {error}.") from None
    if not isinstance(manifest, dict) or not all(
        isinstance(manifest.get(key), str) for key in ("name", "version")
    ):
        raise InvalidInput(f"{name} needs a name and a version, as text, in its {_MANIFEST}.")
    if manifest.get("manifest_version") != 3:
        raise InvalidInput(f"{name} needs manifest_version 3. Chromium runs no older kind.")
    return manifest


def _title(manifest: dict[str, Any], files: dict[str, bytes]) -> str:
    """Many extensions have the same placeholder for a name, which their messages fill."""
    try:
        path = f"_locales/{manifest['default_locale']}/messages.json"
        messages = _parse(read_text(path, files[path]))
        named = {f"__msg_{key.lower()}__": each for key, each in messages.items()}
        return clip(str(named[manifest["name"].lower()]["message"]))
    except (KeyError, ValueError, TypeError, AttributeError, RecursionError):
        return clip(manifest["name"])


def _too_large(name: str) -> InvalidInput:
    most = limits.EXTENSION_BYTES // limits.MB
    return InvalidInput(
        f"{name} is over the limit of {most} MiB packed or {most * 4} MiB unpacked."
    )
