"""Sends messages for people through Apprise, which knows mail, chats, phones and desktops."""

import contextlib
import hashlib
import json
import logging
import re
from collections.abc import Collection, Sequence
from typing import Any

from leasewright.backend import Backend
from leasewright.errors import InvalidInput
from leasewright.model.values import clip
from leasewright.notify import links, quiet, words
from leasewright.notify.plain_text import without_markup
from leasewright.settings import Settings
from leasewright.store.db import meta
from leasewright.store.db.transaction import Tx
from leasewright.store.views.concerns import Concern, Kind

log = logging.getLogger("leasewright.notify")

# Apprise's own 4 s would have a slow service sent again what it has taken.
_ANSWER_SECONDS = 15.0
# As in Apprise, a comma parts two URLs only if the second begins there.
_BETWEEN = re.compile(r"\s*\n\s*|[\s,;]+(?=[a-z0-9]+://)", re.IGNORECASE)
# Mail, and data for a program, unless its fields are renamed to suit a chat.
_SHOWS_TEXT_AS_IT_IS = re.compile(r"mailtos?://|(?:json|form|xml)s?://(?!.*[?&](?::|%3a))", re.I)


def from_settings(settings: Settings) -> list["Service"]:
    urls = [*dict.fromkeys(filter(None, _BETWEEN.split((settings.notify or "").strip(" \r\n,;"))))]
    address = links.public_url(settings)
    return [
        Service(url, f"URL {number}" if urls[1:] else "the URL", address)
        for number, url in enumerate(urls, 1)
    ]


class Service:
    is_person = True
    kinds: Collection[Kind] = tuple(Kind)
    events: Collection[str] = ()
    at_once = 1

    def __init__(self, url: str, which: str, public_url: str | None) -> None:
        try:
            import apprise
        except ImportError:
            raise InvalidInput(
                "LEASEWRIGHT_NOTIFY needs the notify extra.",
                hint='In the checkout: pip install ".[notify]"',
            ) from None
        # With no time limit of its own, it uses no thread that would hold up the exit.
        asset = apprise.AppriseAsset(async_mode=False, service_timeout=0, interpret_emojis=False)
        asset.app_id = asset.app_desc = "Leasewright"
        asset.app_url = asset.image_url_mask = asset.image_url_logo = ""
        plugin: Any = None
        with quiet.logs(), contextlib.suppress(Exception):
            plugin = apprise.Apprise.instantiate(url, asset=asset)
        if plugin is None:
            raise InvalidInput(
                f"Apprise cannot use {which} in LEASEWRIGHT_NOTIFY. Its service is unknown or "
                "needs another package, or a part of it is missing. Write a / ? # or @ in a "
                "password as %2F %3F %23 or %40. The forms are at https://appriseit.com"
            )
        plugin.socket_read_timeout = max(plugin.socket_read_timeout, _ANSWER_SECONDS)
        # Or a failure would read as a success.
        plugin.optional = False
        plugin.mark_delivered = self._noting(plugin.mark_delivered)
        self._plugin, self._apprise = plugin, apprise.Apprise(plugin, asset=asset)
        self._digest = hashlib.sha256(url.encode(errors="replace")).hexdigest()
        self._verbatim = bool(_SHOWS_TEXT_AS_IT_IS.match(url))
        self._public_url = public_url
        self._reached = False
        self.label = f"{plugin.service_name} ({which})".removesuffix(" (the URL)")

    def _noting(self, mark_delivered: Any) -> Any:
        def note(key: Any, per_message: bool = False) -> None:
            self._reached |= not per_message
            mark_delivered(key, per_message)

        return note

    def outbox_name(self, backend: Backend) -> str:
        return f"{meta.NOTIFY} {backend.cipher.keyed(self._digest)[:16]}"

    def of_events(self, tx: Tx, events: Sequence[Any]) -> list[tuple[int, str]]:
        return []

    def of_concerns(self, tx: Tx, found: list[Concern], event: int) -> list[str]:
        return [json.dumps(words.message(tx, found))]

    def send(self, id: str, body: str, address: str | None) -> str | None:
        failure = self._send(words.Message(*json.loads(body)), self._public_url or address)
        if failure and self._reached:
            # If one recipient is gone for good, the others must not get it for days on end.
            log.warning("A message reached only some recipients of %s: %s.", self.label, failure)
            return None
        return failure

    def send_test(self, address: str | None) -> str | None:
        return self._send(words.TEST, address)

    def _send(self, message: words.Message, address: str | None) -> str | None:
        title, text = message.title, "\n".join(message.lines)
        if message.hint:
            text += f"\n\n{message.hint}"
        if not self._verbatim:
            title, text = without_markup(title), without_markup(text)
        link = f"\n\n{address}{message.page}" if address else ""
        # A service refuses what is too long, or cuts off its end. Escapes take room too.
        room = (self._plugin.body_maxlen - len(title) - len(link)) * 4 // 5
        text = clip(text, max(room, 1)) + link
        self._reached = False
        with quiet.logs() as troubles:
            sent = self._apprise.notify(text, title, body_format="text", interpret_escapes=False)
        return None if sent else next(iter(troubles), "the service did not take it")
