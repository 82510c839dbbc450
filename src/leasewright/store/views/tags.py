"""The tags that profiles have."""

import difflib
from collections.abc import Iterable

from sqlalchemy import select

from leasewright.model.values import quoted
from leasewright.store.db.schema import profiles
from leasewright.store.db.transaction import Tx

_LISTS = select(profiles.c.tags).distinct()


def in_use(tx: Tx) -> set[str]:
    return {tag for (tags,) in tx.all(_LISTS) for tag in tags.split()}


def unused(tx: Tx, tags: Iterable[str]) -> list[str]:
    """A sentence for each of these that no profile has."""
    known, found = in_use(tx), []
    folded = {tag.casefold(): tag for tag in sorted(known)}
    for tag in sorted(set(tags) - known):
        near = difflib.get_close_matches(tag.casefold(), folded, 1)
        guess = f" The nearest is {quoted(folded[near[0]])}." if near else ""
        found.append(f"No profile has the tag {quoted(tag)}.{guess}")
    return found
