"""What differs in a notebook, where output is shown under a cell."""

import sys
from typing import Any


def is_kernel() -> bool:
    ipython = sys.modules.get("IPython")
    return bool(ipython and hasattr(ipython.get_ipython(), "kernel"))


class Png(bytes):
    """Bytes that a notebook shows as a picture."""

    __slots__ = ()

    def _repr_png_(self) -> bytes:
        return bytes(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(f"<PNG of {len(self):,} bytes>")
