"""What a job that is yet to be sent will cost, as far as its sender can tell."""

from __future__ import annotations

import itertools
import json
from pathlib import Path
from typing import TYPE_CHECKING

from leasewright.errors import InvalidInput
from leasewright.model.masking import Mask
from leasewright.model.money import Price
from leasewright.model.secret_arguments import texts_in, values_of
from leasewright.model.secrets import redact
from leasewright.model.values import clip
from leasewright.model.work import NewJob, map_files

if TYPE_CHECKING:
    from leasewright.tasks.spec import TaskSpec

# A worker asks for the cost before it fetches the files, so there too they do not exist yet.
_NOT_FETCHED = Path("/leasewright-inputs")


def declared(spec: TaskSpec, job: NewJob) -> Price | None:
    """None if the task has no cost. It raises if the cost does, or gives no amount."""
    if (unit := spec.flags.unit) is None:
        return None
    if spec.flags.price is not None or job.references:
        return Price(unit, spec.flags.price)
    folders = (_NOT_FETCHED / str(number) for number in itertools.count())
    given = json.loads(job.args) | map_files(job.files, lambda file: next(folders) / file.name)
    try:
        flow = spec.arguments.validate(given, from_table=job.from_table, notation=job.notation)
    except Exception:
        # The arguments have a check of their own.
        return Price(unit, None)
    try:
        cost = spec.cost_of(flow)
    except InvalidInput as error:
        hidden = texts_in(values_of(job.args, spec.arguments.secrets | job.secrets))
        raise InvalidInput(
            clip(redact(Mask.of([*hidden, *job.carried]).text(str(error))))
        ) from None
    return cost and Price(*cost)


class Prices:
    """Those of one task: from its code, or else as a worker has `described` it."""

    def __init__(self, spec: TaskSpec | None, described: Price | None) -> None:
        self._spec = spec if spec and spec.flags.unit else None
        self._usual = Price(spec.flags.unit, None) if spec and spec.flags.unit else described
        self.unit = self._usual.unit if self._usual else None
        self.vary = self._spec is not None and self._spec.flags.price is None

    def of(self, job: NewJob) -> Price | None:
        """It never raises, since the job may have been stored by now."""
        try:
            return declared(self._spec, job) if self._spec else self._usual
        except InvalidInput:
            return self._usual
