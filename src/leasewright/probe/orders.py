"""The orders that the flow probe forces on two jobs, A and B."""

from collections.abc import Collection
from typing import NamedTuple

from leasewright.model.records import Phase
from leasewright.probe.report import LockScope

# A's submit, cut where it has sent its write and is about to read the answer's page.
SEND, CONFIRM = "send", "confirm"

WIDEST_FIRST: tuple[LockScope, ...] = ("configure", "submit", "none")


class Order(NamedTuple):
    scope: LockScope
    """The widest lock that lets it happen. Every narrower one does too."""
    title: str
    steps: str
    needs: tuple[Phase, ...] = ()
    """Without these phases it is the same as another order."""

    def moves(self) -> list[tuple[str, str]]:
        return [(step[0], step[2:]) for step in self.steps.split()]


# No lock covers poll and collect, so every order ends with A's and B's polls, then their collects.
_ORDERS = (
    Order(
        "configure",
        "B submits before A collects",
        "A.configure A.enter A.submit B.configure B.enter B.submit",
    ),
    Order(
        "submit",
        "B configures and submits after A's configure",
        "A.configure B.configure B.enter B.submit A.enter A.submit",
        (Phase.CONFIGURE,),
    ),
    Order(
        "submit",
        "B configures between A's enter and submit",
        "A.configure A.enter B.configure A.submit B.enter B.submit",
        (Phase.CONFIGURE, Phase.ENTER),
    ),
    Order(
        "submit",
        "B configures in the middle of A's submit",
        "A.configure A.enter A.send B.configure A.confirm B.enter B.submit",
        (Phase.CONFIGURE,),
    ),
    Order(
        "none",
        "B enters and submits between A's enter and submit",
        "A.configure B.configure A.enter B.enter B.submit A.submit",
        (Phase.ENTER,),
    ),
    Order(
        "none",
        "B submits in the middle of A's submit",
        "A.configure B.configure A.enter A.send B.enter B.submit A.confirm",
    ),
)


def orders_for(phases: Collection[Phase]) -> list[Order]:
    return [order for order in _ORDERS if all(phase in phases for phase in order.needs)]
