"""The loopback connection between a tab's job and its agent's MCP server.

Every message is sealed with the store's key, for this job, connection, direction and position. So
only a process that can read the key is admitted, and nothing can be replayed or overheard.
"""

import asyncio
import itertools
import json
import secrets
from typing import Any, Self

from leasewright.blobs.cipher import Cipher
from leasewright.errors import DamagedData
from leasewright.model import limits

HOST = "127.0.0.1"

_GREETING = b"leasewright tab 1\n"
_NONCE_BYTES = 16
_TIME_TO_GREET = 30.0
_LARGEST_PROOF = 1 * limits.KB
_LARGEST_MESSAGE = 64 * limits.MB


class Closed(Exception):
    """The other end has gone, or is not who it should be."""


class Channel:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, cipher: Cipher
    ) -> None:
        self._reader, self._writer, self._cipher = reader, writer, cipher
        self._sent, self._received = itertools.count(), itertools.count()
        self._outward = self._inward = ""

    @classmethod
    async def dial(cls, port: int, cipher: Cipher, job: int) -> Self:
        try:
            self = cls(*await asyncio.open_connection(HOST, port), cipher)
        except OSError:
            raise Closed from None
        await self.greet(job, listening=False)
        return self

    async def greet(self, job: int, *, listening: bool) -> None:
        """Prove the key to each other. The listener speaks first, so a stranger is told nothing."""
        own = secrets.token_bytes(_NONCE_BYTES)
        try:
            async with asyncio.timeout(_TIME_TO_GREET):
                if listening:
                    self._writer.write(_GREETING + own)
                if await self._read(len(_GREETING)) != _GREETING:
                    raise Closed
                other = await self._read(_NONCE_BYTES)
                if not listening:
                    self._writer.write(_GREETING + own)
                self._outward = f"tab {job} {listening} {own.hex()} {other.hex()}"
                self._inward = f"tab {job} {not listening} {other.hex()} {own.hex()}"
                self.send({})
                await self.receive(_LARGEST_PROOF)
        except BaseException as error:
            self.close()
            if isinstance(error, TimeoutError):
                raise Closed from None
            raise

    def send(self, message: dict[str, Any]) -> None:
        purpose = f"{self._outward} {next(self._sent)}"
        sealed = self._cipher.seal(json.dumps(message).encode(), purpose)
        if not self._writer.is_closing():
            self._writer.write(len(sealed).to_bytes(4) + sealed)

    async def receive(self, largest: int = _LARGEST_MESSAGE) -> dict[str, Any]:
        if (size := int.from_bytes(await self._read(4))) > largest:
            raise Closed
        purpose = f"{self._inward} {next(self._received)}"
        try:
            return dict(json.loads(self._cipher.unseal(await self._read(size), purpose)))
        except DamagedData:
            raise Closed from None

    def close(self) -> None:
        self._writer.close()

    async def _read(self, size: int) -> bytes:
        try:
            return await self._reader.readexactly(size)
        except (OSError, asyncio.IncompleteReadError):
            raise Closed from None
