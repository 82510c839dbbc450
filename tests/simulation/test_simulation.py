"""The short form of `make simulate`, and proof that it replays and that it can say no."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation.faults import ALL, KINDS
from tests.simulation.report import failure
from tests.simulation.run import FAULTS_PER_SEED, simulate
from tests.simulation.source import GUARDS

# What goes wrong without each guard, and the faults that bring it about soonest.
BREACH_WITHOUT = {
    "fence": ("audit", {"freeze", "slow commit"}),
    "commit-number": ("audit", {"lost answer"}),
    "watchdog": ("two holders", {"freeze"}),
    "lock": ("crossed input", {"late request"}),
    "intent": ("submitted twice", {"lost response"}),
    "settle": ("crossed input", {"late request"}),
    "check-after-recover": ("submitted twice", {"lost response", "sign-out"}),
    "check-before-blame": ("blamed", {"sign-out"}),
    "follow-up-warning": ("follow-up", {"lost answer"}),
    "dependency": ("out of order", {"lost answer"}),
    "release": ("never ends", {"lost answer"}),
    "after-batch": ("out of order", {"lost answer"}),
    "isolation": ("neighbour failed", {"killer", "lost answer"}),
    "interruption-limit": ("never ends", {"killer", "lost answer"}),
    "budget-at-intent": ("over budget", {"budget"}),
    "refund": ("wrong sum", {"budget"}),
    "new-workspace": ("same workspace", {"budget"}),
    "free-refusal": ("attempt spent", {"budget", "drained"}),
    "overrule": ("submitted twice", {"typo", "lost response"}),
    "price-lane": ("hot loop", {"budget"}),
}


def test_a_short_run_breaches_nothing():
    outcomes = [simulate(1), simulate(2, defaults=True)]

    assert not "\n".join(failure(outcome) for outcome in outcomes if outcome.breaches)
    faults = outcomes[0].faults + outcomes[1].faults
    assert sum(faults[kind, ALL] for kind in KINDS) == 2 * FAULTS_PER_SEED
    assert sum(outcome.totals["jobs_done_under_faults"] for outcome in outcomes) > 20


def test_a_receipt_that_is_corrected_during_its_poll_breaches_nothing():
    outcomes = (simulate(seed, only={"typo", "lost response", "crash"}) for seed in range(1, 61))
    outcome = next(each for each in outcomes if each.totals["typos"])
    assert not outcome.breaches, failure(outcome)


@pytest.mark.timeout(600)
@pytest.mark.parametrize("guard", GUARDS)
def test_it_notices_a_missing_guard(guard):
    # Any change to the source changes what a seed does, so no one seed is relied on.
    kind, faults = BREACH_WITHOUT[guard]
    outcomes = (simulate(seed, without=guard, stop_at=kind, only=faults) for seed in range(1, 61))
    assert any(kind in dict(outcome.breaches) for outcome in outcomes)


def test_a_failing_seed_replays_exactly_in_another_process():
    simulate(1, without="lock", stop_at="crossed input")  # It must leave nothing behind.
    outcome = simulate(2, without="lock")

    replay = subprocess.run(
        [sys.executable, "-m", "tests.simulation", "--replay", "2", "--without", "lock"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "random"},
        capture_output=True,
        text=True,
    )

    assert replay.returncode == 1, replay.stderr
    expected = "\n".join([*outcome.trace, failure(outcome, "lock")])
    assert replay.stdout.splitlines() == expected.splitlines()
