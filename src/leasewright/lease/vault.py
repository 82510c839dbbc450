"""`Vault`: a held profile's secrets, and the one-time codes that they give."""

import asyncio
import base64
import json
import re
from typing import Any

from leasewright.backend import Backend
from leasewright.errors import DamagedData, StorageError
from leasewright.lease import log_masking
from leasewright.lease.writer import FencedWriter
from leasewright.model import totp
from leasewright.model.masking import Mask, map_leaves
from leasewright.model.secrets import MASK
from leasewright.model.values import check_name
from leasewright.store.profiles import secrets

_RECEIPT = "secret in a receipt"
_SEALED = re.compile(rf"{re.escape(MASK)}\(sealed ([\w=-]+)\)")


class Vault:
    def __init__(self, backend: Backend, writer: FencedWriter) -> None:
        self.mask = Mask()
        self.revision = 0
        """That of a profile which never had a secret."""
        self._backend = backend
        self._writer = writer
        self._profile = writer.lease.profile
        self._values: dict[str, str | None] = {}
        """None stands for one that is damaged."""
        self._reading = asyncio.Lock()

    async def refresh(self) -> None:
        """Read the secrets if they have changed."""
        async with self._reading:
            found = await self._writer.write(secrets.read, self.revision)
            if found.sealed is not None:
                self._values = await asyncio.to_thread(self._open, found.sealed)
            self.revision = found.revision

    def secret(self, name: str) -> str:
        values, name = self._values, check_name("secret", name)
        if (value := values.get(name)) is None:
            raise secrets.unusable(self._profile, name, damaged=name in values)
        return value

    async def totp(self, name: str) -> str:
        # The database's clock, since workers' clocks may be wrong and must agree on the period.
        now = self._writer.lease.now
        while True:
            await self.refresh()
            seed = totp.parse(name, self.secret(name))
            start = now() // seed.period * seed.period
            end = start + seed.period
            used_until = None
            if now() < end - seed.margin:
                used_until = await self._writer.write(secrets.use_code, name, start, end)
                # The commit may have been slow.
                if used_until is None and now() < end - seed.margin:
                    self.mask.add_code(code := seed.code(start))
                    return code
            await asyncio.sleep(max(end, used_until or 0) - now())

    def hide_answer(self, answer: str) -> None:
        """A person may type a code in halves, and the hook then join them."""
        self._hide(answer)
        if (digits := re.sub("[ -]", "", answer)).isascii() and digits.isdecimal():
            self.mask.add_code(digits)

    def seal_receipt(self, receipt: str, mask: Mask) -> str:
        """JSON text with its secrets encrypted in place: `poll` needs them, so they cannot go.

        `mask` is the job's, which has its own secrets beside the profile's.
        """

        def seal(secret: str) -> str:
            # Repeatably, since `recover`'s receipt is compared with those of other jobs.
            sealed = self._backend.cipher.seal_repeatably(secret.encode(), _RECEIPT)
            return f"{MASK}(sealed {base64.urlsafe_b64encode(sealed).decode()})"

        if not mask:
            return receipt
        value = map_leaves(
            json.loads(receipt), lambda x: mask.data(x, seal) if isinstance(x, str) else x
        )
        return json.dumps(value, separators=(",", ":"))

    def open_receipt(self, receipt: str, mask: Mask) -> Any:
        """The value as `submit` returned it."""

        def unseal(found: re.Match[str]) -> str:
            try:
                sealed = base64.urlsafe_b64decode(found[1])
                secret = self._backend.cipher.unseal(sealed, _RECEIPT).decode()
            except (ValueError, StorageError):
                return found[0]  # It only looks like ours.
            # It may have been replaced since, or be a code that another lease gave.
            if not mask.spans(secret):
                self._hide(secret)
            return secret

        return map_leaves(
            json.loads(receipt), lambda x: _SEALED.sub(unseal, x) if isinstance(x, str) else x
        )

    def _open(self, sealed: dict[str, bytes]) -> dict[str, str | None]:
        values: dict[str, str | None] = {}
        for name, data in sealed.items():
            try:
                values[name] = value = self._backend.unseal(
                    data, secrets.purpose(self._profile, name)
                )
            except DamagedData:
                values[name] = None  # Jobs that do not ask for it can still run.
            else:
                self._hide(value)
        return values

    def _hide(self, secret: str) -> None:
        self.mask.add(secret)
        log_masking.watch(self.mask)
