"""Names for tools and their arguments that every client accepts.

Each depends on the real name alone. If it depended on its neighbours, a name that an agent
remembers, or that a user has always allowed, could come to mean other paid work.
"""

import hashlib
import re
import unicodedata
from collections.abc import Collection, Iterable

from leasewright.errors import InvalidInput

# The models' APIs take 64 characters, of which a client uses up to 18: `mcp__leasewright__`.
_TOOL = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,45}")
# JavaScript finds the two exceptions in every object.
_PROPERTY = re.compile(r"(?!(?:__proto__|constructor)$)[A-Za-z0-9_.-]{1,64}")
_MADE_UP = re.compile(r".*_x[0-9a-f]{8}")
_STEM_LENGTH = 30


def is_tool_name(name: str) -> bool:
    return bool(_TOOL.fullmatch(name))


def tool_names(tasks: Iterable[str], taken: Collection[str]) -> dict[str, str]:
    """The name of each task's tool. `taken` are the names of the built-in tools."""
    tasks_by_tool: dict[str, str] = {}
    for task in tasks:
        if task in taken:
            name = f"task_{task}"
        elif is_tool_name(task) and not (
            _MADE_UP.fullmatch(task) or task.removeprefix("task_") in taken
        ):
            name = task
        else:
            name = _made_up(task, "task")
        if (other := tasks_by_tool.setdefault(name, task)) != task:
            raise InvalidInput(f"Tasks {other} and {task} would both be tool {name}. Rename one.")
    return {task: name for name, task in tasks_by_tool.items()}


def property_name(name: str) -> str:
    plain = _PROPERTY.fullmatch(name) and not _MADE_UP.fullmatch(name)
    return name if plain else _made_up(name, "argument")


def _made_up(name: str, kind: str) -> str:
    """As much of the name as ASCII can spell, and a digest that tells it from all others."""
    letters = unicodedata.normalize("NFKD", name.casefold()).encode("ascii", "ignore").decode()
    words = re.findall(r"[a-z0-9]+", letters)
    stem = "_".join(words if words and words[0][0].isalpha() else [kind, *words])
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
    return f"{stem[:_STEM_LENGTH].rstrip('_')}_x{digest[:8]}"
