"""Finds breaches of the guarantees in what the site saw and in the files that came back."""

import itertools
import time
from collections import Counter, defaultdict
from typing import NamedTuple

from leasewright.demo.site import expected_image
from tests.support.processes import browser_of


class Outcome(NamedTuple):
    """What one generation asked for, and what came of it."""

    prompt: str
    reference: bytes
    accounts: set[str]
    """Those that its route allows."""
    state: str
    files: list[bytes]


class Budgets:
    """Sets budgets in credits, and judges them by the site's ledger. None is ever lowered."""

    def __init__(self):
        self.batch_of = {}
        """By prompt."""
        self._history = defaultdict(list)

    def amount(self, name, at=float("inf")):
        return max((amount for since, amount in self._history[name] if since <= at), default=None)

    def set_batch(self, client, name, amount):
        self._history[name].append((time.time(), amount))
        client.batches.set(name, budget={"credits": amount})

    def set_account(self, client, name, amount):
        self._history[name].append((time.time(), amount))
        client.accounts.set(name, budget={"credits": f"{amount}/day"})

    def breaches(self, client, site):
        """For when no job is in doubt, and every refund has been heard of."""
        taken, found = Counter(), []
        for booking in site.ledger:
            for name in self.batch_of[site.find(booking.submission).prompt], booking.account:
                taken[name] += booking.taken
                budget = self.amount(name, booking.time)
                if budget is not None and taken[name] > budget:
                    found.append(f"the site took {taken[name]} of {name}, past its {budget}")
        for owner in [*client.batches.list(), *client.accounts.list()]:
            if (spent := owner.spent.get("credits", 0)) != taken[owner.name]:
                found.append(f"{owner.name} has spent {spent}, but paid {taken[owner.name]}")
        return found


def duplicates(submissions):
    """A render that failed may be made again."""
    counts = Counter(each.prompt for each in submissions if each.outcome != "failed")
    return [f"{prompt!r} was submitted {n} times" for prompt, n in counts.items() if n > 1]


def crossed(submissions):
    return [
        f"submission {each.id} sent another tab's input" for each in submissions if each.crossed
    ]


def overlaps(requests):
    """A browser that is heard again, after another has used its account, shared that account."""
    turns = defaultdict(list)
    for visit in list(requests):
        if visit.account:
            turns[visit.account].append(browser_of(visit))
    found = {}
    for account, browsers in turns.items():
        order = [browser for browser, _ in itertools.groupby(browsers)]
        for index, browser in enumerate(order):
            if browser in order[:index]:
                pair = " and ".join(sorted([browser, order[index - 1]]))
                found[f"browsers {pair} used account {account} at once"] = None
    return list(found)


def wrong_outcomes(submissions, outcomes):
    by_prompt = {each.prompt: each for each in submissions}
    found = []
    for prompt, reference, accounts, state, files in outcomes:
        submission = by_prompt.pop(prompt, None)
        if submission and submission.account not in accounts:
            found.append(f"{prompt!r} was submitted on account {submission.account}")
        if submission and submission.reference != reference:
            found.append(f"{prompt!r} was submitted with another reference")
        if state == "in_doubt":
            continue
        if state != "succeeded":
            found.append(f"{prompt!r} is {state}")
        elif submission is None:
            found.append(f"{prompt!r} succeeded, and the site never saw it")
        elif files != [expected_image(prompt, reference)]:
            found.append(f"{prompt!r} does not have its own file")
    return found + [f"nobody asked for {prompt!r}" for prompt in by_prompt]


def breaches(site, outcomes):
    return [
        *duplicates(site.submissions),
        *crossed(site.submissions),
        *overlaps(site.requests),
        *wrong_outcomes(site.submissions, outcomes),
    ]


def files_of(client, job):
    return [b"".join(client.jobs.stream(job.id, each.name)) for each in job.artifacts]
