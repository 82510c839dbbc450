"""A job's result: masked as it is shown, and whole for the jobs that take it by `result_of`."""

import json
from typing import Any, NamedTuple

from leasewright.model import limits
from leasewright.model.masking import Mask
from leasewright.model.secret_arguments import Sealer
from leasewright.model.values import to_json

# Release 1.1 kept no whole result. A warning that begins like this is the sign that it masked one.
MASKED = "Its result held a secret"
_PURPOSE = "result"


class StoredResult(NamedTuple):
    shown: str
    """JSON text."""
    sealed: bytes | None = None
    """The whole result and the secrets in it, if it has any."""


def stored(cipher: Sealer, mask: Mask, result: Any) -> StoredResult:
    text = to_json("The result", result)
    if not mask or not (secrets := mask.secrets_in(whole := json.loads(text))):
        return StoredResult(text)
    # A mask may be longer than its secret.
    shown = to_json("The result", mask.value(whole), limits.RESOLVED_BYTES)
    return StoredResult(shown, cipher.seal(json.dumps([whole, secrets]).encode(), _PURPOSE))


def opened(cipher: Sealer | None, sealed: bytes) -> tuple[Any, list[str]]:
    """The whole result, and the secrets in it."""
    assert cipher
    whole, secrets = json.loads(cipher.unseal(sealed, _PURPOSE))
    return whole, secrets
