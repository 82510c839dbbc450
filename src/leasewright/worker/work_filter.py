"""How a worker that is there for only some of the queue tells its own work from the rest."""

from collections.abc import Container, Sequence
from typing import Protocol

from leasewright.model.records import WorkerRecord


class WorkFilter(Protocol):
    """Its methods are called on other threads than the event loop's."""

    @property
    def profiles(self) -> Container[str]:
        """The worker takes no other profile's lease."""

    def look(self, longest_job: float) -> bool:
        """Called before each scan, with the age of the worker's oldest running job in seconds.

        While it returns true, the worker stays even if it has drained its work.
        """

    def takes(self, route: str, lane: str) -> bool:
        """Whether the worker may claim such jobs just now."""

    def left_to_others(self, workers: Sequence[WorkerRecord]) -> Container[str]:
        """The tasks whose jobs the worker need not stay for."""

    def leave(self) -> bool:
        """Called once the work is drained. If it returns false, the worker stays after all."""
