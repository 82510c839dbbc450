"""Tells a definition that was run again, as in a notebook, from a second one of the same name."""

import sys
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple


class Origin(NamedTuple):
    """The top-level code that was running when a task or a hook was registered."""

    file: str
    is_cell: bool
    """It is not its module's file, but a notebook's cell or a statement at a prompt."""
    namespace: dict[str, Any]
    run: object
    """The same object throughout one run of that code, and another in each later run."""

    def replaces(self, earlier: "Origin") -> bool:
        if self.run is earlier.run:
            return False
        if self.file == earlier.file:
            return True
        # An edited cell has another file name, and nothing tells it from a different cell.
        cells = [each for each in (self, earlier) if each.is_cell]
        if len(cells) == 2:
            return self.namespace is earlier.namespace
        return any(cell.namespace.get("__name__") == "__main__" for cell in cells)


def of_caller() -> Origin:
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    if frame is None:
        return Origin("", False, {}, None)
    file, namespace = frame.f_code.co_filename, frame.f_globals
    if Path(file).stem == Path(str(namespace.get("__file__"))).stem:
        # A file is loaded anew for each run. Its frame would keep its importers' locals alive.
        return Origin(file, False, namespace, frame.f_code)
    return Origin(file, True, namespace, _whole_cell(frame))


def _whole_cell(frame: FrameType) -> FrameType:
    """IPython gives each statement of a cell a frame of its own, two calls below the cell's."""
    above = frame.f_back and frame.f_back.f_back
    return above if above and above.f_code.co_name == "run_ast_nodes" else frame
