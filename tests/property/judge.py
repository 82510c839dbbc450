"""Knows what the user has ordered, by the manual's rules, and holds the ledger against it."""

import copy
from dataclasses import dataclass, field

from tests.property.sheets import PROMPT, Line
from tests.property.shop import Values, print_of


class Breach(Exception):
    def __init__(self, kind, what):
        super().__init__(f"{kind}: {what}")
        self.kind = kind


@dataclass
class Order:
    """A row that was accepted, as the store should have it."""

    job: int
    key: str | None
    sent: Values
    """What its sheet last showed."""
    wanted: Values
    """The same, unless it was edited since."""
    earlier: set = field(default_factory=set)
    """All that it was ever sent with or edited to."""
    copied: set = field(default_factory=set)
    """Its versions before and after an edit, once a sheet with that edit was sent too."""
    batches: set = field(default_factory=set)
    """Those in which it is a row. None stands for a send with no batch."""
    home: str | None = None
    """The batch of its job."""
    keyed: bool = False
    """The batch was told its key."""
    shapes: set = field(default_factory=set)
    """What it was sent as: a table's row, a line of JSON, or a program's row."""
    pruned: bool = False
    former_jobs: list = field(default_factory=list)

    def want(self, values):
        self.wanted = values
        self.earlier.add(values)


class Judge:
    def __init__(self, ledger):
        self.ledger = ledger
        self.orders = {}
        self.paid = {}
        """Each order's payment. A restore takes none back."""
        self._given_up = {}
        """By order and job, the payments that the user chose to make a second time."""

    def remember(self):
        return copy.deepcopy(self.orders)

    def go_back_to(self, orders):
        for number, order in self.orders.items():
            if number in orders and orders[number].job != order.job and number in self.paid:
                self._given_up[number, order.job] = self.paid.pop(number)
        self.orders = copy.deepcopy(orders)
        for number, order in self.orders.items():
            if payment := self._given_up.pop((number, order.job), None):
                self.paid[number] = payment

    def start_anew(self, number, job):
        order = self.orders[number]
        self._given_up[number, order.job] = self.paid.pop(number)
        order.former_jobs.append(order.job)
        order.job = job

    def was_ever_paid(self, number):
        return number in self.paid or any(number == each for each, _ in self._given_up)

    def was_replaced(self, job):
        return any(job in order.former_jobs for order in self.orders.values())

    def live(self, batch="march"):
        return {n: o for n, o in self.orders.items() if batch in o.batches and not o.pruned}

    def is_changed(self, line):
        order = self.orders.get(line.order)
        return order is not None and line.values not in (order.sent, order.wanted)

    def is_debatable(self, line):
        """Once sheets have shown a row with and without an edit, either may undo the next edit."""
        order = self.orders.get(line.order)
        return order is not None and line.values != order.wanted and line.values in order.copied

    def is_named(self, line, with_keys):
        """Whether the line says which row it is, whatever it asks for."""
        order = self.orders[line.order]
        return line.job in (order.job, *order.former_jobs) or (with_keys and order.keyed)

    def is_unknowable(self, line, with_keys):
        """By the manual, a row that was changed and has no id or key is a new row."""
        return (
            self.is_changed(line)
            and not self.is_named(line, with_keys)
            and line.values not in self.orders[line.order].earlier
        )

    def is_fixed(self, number, jobs):
        """Whether it is too late to change the order. Only the store knows what is in doubt."""
        order = self.orders[number]
        job = jobs.get(order.job)
        return number in self.paid or order.pruned or bool(job.intent_at or job.restored)

    def may_refuse(self, lines, with_keys, jobs):
        for line in lines:
            order = self.orders.get(line.order)
            if line.job and (order is None or not self.is_named(line, with_keys=False)):
                return True  # A restore lost the job that this export names.
            if line.job and line.job in order.former_jobs and line.job not in jobs:
                return True  # It was pruned after another had taken its place.
            if (self.is_changed(line) or self.is_debatable(line)) and (
                self.is_fixed(line.order, jobs)
                or order.home != "march"
                or not self.is_named(line, with_keys)
            ):
                return True
        return False

    def accept(self, lines, ids, batch, with_keys, jobs):
        """Take note of a send that went through. `jobs` are as they are after it."""
        if len(ids) != len(lines) or len(set(ids)) != len(ids):
            raise Breach("lost row", f"{len(lines)} rows were given the jobs {ids}")
        had = {order.job for order in self.orders.values()}
        complaints = []
        for line in lines:
            # Identical rows may take each other's places.
            alike = [
                id
                for other, id in zip(lines, ids, strict=True)
                if other is line or _are_alike(line, other)
            ]
            if (order := self.orders.get(line.order)) is None:
                if (id := next((id for id in alike if id not in had), None)) is None:
                    complaints.append(("lost row", f"the new row {line.values} got job {alike}"))
                    continue
                had.add(id)
                order = self.orders[line.order] = Order(id, line.key, line.values, line.values)
                order.home = jobs[id].batch
                order.want(line.values)
            elif order.job not in alike:
                complaints.append(("second job", f"{line.values} had job {order.job}: {alike}"))
            elif line.values == order.wanted != order.sent:
                order.copied |= {order.sent, order.wanted}
                order.sent = line.values
            elif self.is_debatable(line) and not _has(jobs.get(order.job), line.values):
                order.sent = line.values
            elif self.is_changed(line) or self.is_debatable(line):
                order.want(_corrected(order, line.values, jobs.get(order.job)))
                order.sent, order.copied = line.values, set()
                order.earlier.add(line.values)
                # After a restore, the store learns of a payment only when `recover` has run.
                # A pruned row is known by each version that it has had, and nothing can run for it.
                unknown = order.job not in jobs or jobs[order.job].restored
                paid = None if unknown else self.paid.get(line.order)
                if paid and paid.values != line.values:
                    complaints.append(("changed when paid", f"{line.values} was accepted"))
            order.batches.add(batch)
            order.keyed |= with_keys and batch == "march"
        if complaints:
            raise Breach(*complaints[0])

    def read_ledger(self):
        """Each payment must be for an order that has none yet, as that order now stands."""
        for payment in self.ledger:
            if payment in [*self.paid.values(), *self._given_up.values()]:
                continue
            due = [
                number
                for number, order in self.orders.items()
                if number not in self.paid and order.wanted == payment.values
            ]
            if not due:
                raise self._unasked(payment)
            self.paid[min(due, key=lambda n: self.orders[n].job != payment.job)] = payment

    def _unasked(self, payment):
        subject = payment.values.subject
        unpaid = [
            str(order.wanted)
            for number, order in self.orders.items()
            if number not in self.paid and order.wanted.subject == subject
        ]
        paid = [each for each in self.paid.values() if each.values.subject == subject]
        said = f"job {payment.job} paid for {payment.values}"
        if paid and (not unpaid or payment.values in [each.values for each in paid]):
            return Breach("paid twice", f"{said}, and job {paid[0].job} for {paid[0].values}")
        return Breach("wrong values", f"{said}, and the sheet showed {' and '.join(unpaid)}")

    def check_all_paid(self, jobs):
        for number, order in self.orders.items():
            job = jobs.get(order.job)
            if not order.pruned and not (number in self.paid and job and job.state == "succeeded"):
                how = job and f"{job.state}: {job.detail}"
                raise Breach("lost row", f"{order.wanted} is not done. Job {order.job} is {how}")

    def check_export(self, export, batch, jobs, places):
        """`places` are the folder and the zip, each as the text of its files by their paths."""
        by_job = {order.job: number for number, order in self.orders.items()}
        missing, listed = set(self.live(batch)), set()
        pruned = [o for o in self.orders.values() if o.pruned and batch in o.batches]
        for record in export.records():
            unanswered = export.suffix == ".xlsx" and not record["job.id"]
            if unanswered and any(_shows(record, order.sent) for order in pruned):
                continue  # A workbook keeps all its rows.
            number = by_job.get(int(record["job.id"] or 0))
            if number is None or any(line.order == number for line in export.lines):
                raise Breach("export", f"this row is none of the batch's, or is repeated: {record}")
            order = self.orders[number]
            missing.discard(number)
            shown = [
                each for each in (order.sent, order.wanted, *order.copied) if _shows(record, each)
            ]
            if not shown:
                raise Breach("export", f"the row of {order.sent} is {record}")
            export.know(Line(number, shown[0], order.key, order.job), record)
            if not order.pruned:
                listed |= self._check_answer(number, record, jobs[order.job], places)
        if missing:
            raise Breach("export", f"it lacks {self.orders[min(missing)].sent}")
        for name, files in places.items():
            if strays := files.keys() - listed:
                raise Breach("export", f"no row leads to {sorted(strays)} in the {name}")

    def _check_answer(self, number, record, job, places):
        if record["job.state"] != job.state:
            raise Breach("export", f"job {job.id} is {job.state}, and its row is {record}")
        if job.state != "succeeded":
            return set()
        payment = self.paid.get(number)
        if not payment or payment.values != self.orders[number].wanted:
            raise Breach("wrong values", f"{record} has succeeded, and the ledger has {payment}")
        if {record["job.receipt"], record.get("result.bought")} != {payment.receipt}:
            raise Breach("export", f"the row of {payment.receipt} is {record}")
        paths = record["job.files"] or []
        paths = paths if isinstance(paths, list) else paths.splitlines()
        for name, files in places.items():
            if (found := [files.get(path) for path in paths]) != [print_of(payment.receipt)]:
                raise Breach("files", f"{payment.receipt} leads to {paths} in the {name}: {found}")
        return set(paths)


def _are_alike(one, other):
    return (one.values, one.key, one.job) == (other.values, other.key, other.job) or (
        one.values.subject == other.values.subject and not (one.key or one.job or other.job)
    )


def _corrected(order, values, job):
    """New bytes in a file undo no edit, if the row's cells are as they were."""
    same_cells = any(
        was.photo and values.photo and was.photo.name == values.photo.name
        for was in (order.sent, *order.copied)
        if was._replace(photo=values.photo) == values != was
    )
    edited = order.wanted._replace(photo=values.photo)
    return edited if same_cells and _has(job, edited) else values


def _has(job, values):
    return job is not None and _shows(job.args | job.files, values)


def _shows(record, values):
    prompts = {record.get(name) for name in (PROMPT, "prompt")} - {None, ""}
    return (
        prompts == {values.prompt}
        and str(record.get("size") or "") == str(values.size or "")
        and (record.get("photo") or None) == (values.photo and values.photo.name)
    )
