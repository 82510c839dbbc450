"""All that a user does to a batch. Each public method of `User` is a step of a story.

A step chooses its row by a number, which counts round the rows that it could apply to. So every
step is still possible when others are taken out, as they are to shorten a story.
"""

import asyncio
import contextlib
import copy
import io
import itertools
import os
import random
import threading
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from unittest import mock

from leasewright import Client, Conflict, Worker
from tests.property import ways
from tests.property.judge import Breach, Judge
from tests.property.sheets import KEY_HEADERS, PROMPT, Export, Habits, Line, Original
from tests.property.shop import Picture, Values, app, shop
from tests.property.ways import Refused
from tests.web.serving import serving

_UNFINISHED = ("queued", "blocked", "waiting", "in_doubt")
_ENDED = ("failed", "cancelled")
_COLUMNS = {"no size": "size", "photo file": "photo"}
_LONGEST_RUN = 60


class Store(contextlib.ExitStack):
    """While it is open, the environment names it, as it does for a user's commands."""

    def __init__(self, home, postgres):
        super().__init__()
        url = f"sqlite:///{home / 'store.db'}"
        if postgres:
            self.callback(postgres.drop_database, url := postgres.create_database())
        settings = {"HOME": home, "DB": url, "BLOBS": home / "blobs", "KEY": "a story's key " * 4}
        variables = {f"LEASEWRIGHT_{name}": str(value) for name, value in settings.items()}
        self.enter_context(mock.patch.dict(os.environ, variables))
        self.client = self.enter_context(Client())

    @cached_property
    def api(self):
        return self.enter_context(serving(self.client, app=app))


class User:
    def __init__(self, folder, postgres, say):
        shop.reset()
        self.judge, self.counts = Judge(shop.ledger), Counter()
        self._folder, self._postgres, self._say = folder, postgres, say
        self._numbers, self._folders = itertools.count(1), itertools.count(1)
        self._export, self._backups = None, []
        self._told = set()
        """Which of its options the batch should remember: "columns", "defaults" or both."""
        self._store = Store(self._new_folder(), postgres)
        for name in ("a", "b"):
            self._client.profiles.add(name)

    def close(self):
        self._store.close()

    # The sheets

    def begin(self, rows=1, **habits):
        self._habits = Habits(**habits)
        self._original = Original(self._habits, [self._new_line() for _ in range(rows)])

    def add(self, sheet="original", place=-1, twin=None):
        """Add a row, which as a `twin` asks for just what another does."""
        sheet, line = self._sheet(sheet), self._new_line()
        if not {*self._habits.headers} <= {*sheet.headers}:
            return
        if twin is not None and sheet is self._original and self._habits.key != "taken":
            models = [each for each in sheet.lines if self._was_never_changed(each)]
            line.values = _pick(models, twin).values if models else line.values
        sheet.add(line, place)
        self._say(f"{line.values}")

    def sort(self, sheet="original", order=0):
        random.Random(order).shuffle(self._sheet(sheet).lines)

    def correct(self, sheet="original", row=0, cell="prompt", late=False):
        """Change a cell. Unless `late` is set, the user leaves alone what the site has taken."""
        sheet = self._sheet(sheet)
        lines = [
            line
            for line in sheet.lines
            if (late or line.order not in self.judge.paid)
            and (line.job or line.key or not self._has_twin(line))
        ]
        if line := _pick(lines, row):
            # A file that two rows name would change them both.
            shared = [each.values.photo for each in sheet.lines].count(line.values.photo) > 1
            if cell == "photo file" and (not (line.job or line.key) or shared):
                cell = "photo"
            cell = cell if _COLUMNS.get(cell, cell) in sheet.headers else "prompt"
            sheet.correct(line, self._changed(line.values, cell))
            self._say(f"{line.values}")

    def catch_up(self):
        """Copy into the original what was edited, or corrected in an export."""
        for line in self._original.lines:
            if order := self.judge.orders.get(line.order):
                line.values = order.wanted

    # Sending

    def send(self, way="python", sheet="original", format="csv", options="all", **more):
        """Send a sheet to the batch. `options` is "all", "unchecked", "route" or "none"."""
        self._send("march", way, self._sheet(sheet), format, options, **more)

    def send_elsewhere(self, batch="april", way="python", format="csv", part=None):
        """Send the original with --skip-sent to another batch, or to none."""
        batch = "april" if self._habits.key in ("taken", "kept") else batch
        self._send(batch, way, self._original, format, "all", part=part, skip_sent=True)

    def send_twice_at_once(self, batch="march", format="csv"):
        """Send the original with --skip-sent from two threads, to the batch and to `batch`."""
        sheet = self._part_of(self._original, None, unchanged=True)
        if not sheet.lines:
            return
        path, together = self._save(sheet, format, True), threading.Barrier(2)

        def send(batch):
            options = self._options(sheet, format, "all") | {"batch": batch, "skip_sent": True}
            together.wait()
            return ways.python(self._store, path, options, True)

        with ThreadPoolExecutor(2) as pool:
            answers = [*pool.map(send, names := ["march", batch])]
        for name, ids in zip(names, answers, strict=True):
            self._accept(sheet, ids, name, format, self._has_keys(sheet, format))

    def _send(
        self,
        batch,
        way,
        sheet,
        format,
        options,
        part=None,
        pictures="all",
        skip_sent=False,
        trial=None,
        spoiled=False,
    ):
        sheet = self._part_of(sheet, part, unchanged=batch != "march")
        orders = [self.judge.orders.get(line.order) for line in sheet.lines]
        # Only --skip-sent looks beyond the batch.
        skip_sent |= any(order and batch not in order.batches for order in orders)
        way, format = self._possible(way, sheet, format, skip_sent)
        if way == "single":
            # Each call asks for one more job, so the user makes it only for a new row.
            sheet.lines = [n for n in sheet.lines if n.order not in self.judge.orders][:1]
        with_keys = self._has_keys(sheet, format)
        if not sheet.lines or not self._tell_apart(sheet, with_keys, skip_sent):
            return
        if spoiled := spoiled and way != "single" and isinstance(sheet, Original):
            sheet.lines.append(self._new_line(size="many"))
        all_pictures = pictures == "all" or way in ways.OF_ROWS
        folder = (path := self._save(sheet, format, all_pictures)).parent
        checked = spoiled or options == "all"
        if way in ways.OF_ROWS:
            given = None
            request = (ways.OF_ROWS[way], [*sheet.rows(whole=True)], folder, checked)
        else:
            needed = {"defaults"} if format == "jsonl" else {"defaults", "columns"}
            if options in ("route", "none") and not needed <= self._told:
                options, checked = "all", True
            given = self._options(sheet, format, options)
            given |= {"batch": batch} if batch else {}
            given |= {"skip_sent": True} if skip_sent else {}
            given |= {"trial": trial} if trial else {}
            if spoiled and format != "jsonl":
                given |= {"args": {"style": "spoiled"}}  # The batch must not remember it.
            request = (ways.OF_FILES[way], path, given, checked)
        self._say(f"{way}, {format}, {given}: {' '.join(str(n.values) for n in sheet.lines)}")
        before = self._all_that_shows()
        excused = spoiled or self.judge.may_refuse(sheet.lines, with_keys, self._jobs())
        try:
            ids = request[0](self._store, *request[1:])
        except Refused as refusal:
            self._refused(refusal, excused or self._lacks_key_column(sheet), before)
            return
        self._say(f"jobs {ids}")
        if spoiled:
            raise Breach("bad row accepted", "a size of `many` went through")
        self.counts[f"sent by {way}"] += 1
        self._accept(sheet, ids, batch, format if given else None, with_keys)

    def _accept(self, sheet, ids, batch, format, with_keys):
        self.counts["rows corrected"] += sum(map(self.judge.is_changed, sheet.lines))
        self.counts["rows sent again"] += sum(n.order in self.judge.orders for n in sheet.lines)
        self.judge.accept(sheet.lines, ids, batch, with_keys, self._jobs())
        for line in sheet.lines:
            self.judge.orders[line.order].shapes.add(_shape(format))
        if batch == "march" and format and isinstance(sheet, Original):
            self._told |= {"defaults"} if format == "jsonl" else {"defaults", "columns"}

    def _refused(self, refusal, excused, before):
        self._say(f"refused: {refusal}")
        self.counts["refusals"] += 1
        if not excused:
            raise Breach("refused", str(refusal))
        if self._all_that_shows() != before:
            raise Breach("refusal changed the store", str(refusal))

    def _lacks_key_column(self, sheet):
        """An export may be from before the batch was told of that column."""
        has_one = self._habits.key in ("taken", "kept") and "columns" in self._told
        return has_one and not {KEY_HEADERS[self._habits.key], "order_no"} & {*sheet.headers}

    def _possible(self, way, sheet, format, skip_sent):
        """Return the way and the format that were asked for, or the nearest that can do it."""
        twins = any(map(self._has_twin, sheet.lines))
        if way == "page" and (skip_sent or (self._habits.style and "defaults" not in self._told)):
            way = "upload"
        if way in ways.OF_ROWS and (skip_sent or sheet.suffix):
            way = "python"
        if (way == "http rows" and self._habits.pictures) or (way == "single" and twins):
            way = "many"
        if twins and self._habits.key == "kept":
            # Only a table has the column that tells them apart.
            way, format = way if way in ways.OF_FILES else "python", format.replace("jsonl", "csv")
        return way, "jsonl" if way in ways.OF_ROWS else sheet.suffix[1:] if sheet.suffix else format

    def _has_keys(self, sheet, format):
        """An export may lack the key of a row, which it names by its job.id."""
        if sheet.suffix:
            return False
        if self._habits.key == "taken" and "columns" in self._told:
            return True  # Then its argument is a row's key, however the row arrives.
        return self._habits.key == "job.key" or bool(self._habits.key and format != "jsonl")

    def _tell_apart(self, sheet, with_keys, skip_sent):
        """Make new orders of the rows that nothing ties to their old ones, or decline to send."""
        unknowable = [line for line in sheet.lines if self.judge.is_unknowable(line, with_keys)]
        if unknowable and (self._habits.key or sheet.suffix):
            return False
        for line in unknowable:
            line.order = next(self._numbers)
        return not any(
            self.judge.is_changed(line) and "march" not in self.judge.orders[line.order].batches
            for line in sheet.lines
        )

    def _part_of(self, sheet, part, unchanged):
        """Return a copy of the original with some of its rows. Twins stay together."""
        if sheet is not self._original:
            return sheet
        subjects = sorted({line.values.subject for line in sheet.lines})
        if part is not None and subjects:
            subjects = random.Random(part).sample(subjects, 1 + part % len(subjects))
        for line in sheet.lines if unchanged else ():
            if self.judge.is_changed(line) and line.values.subject in subjects:
                subjects.remove(line.values.subject)
        return Original(self._habits, [n for n in sheet.lines if n.values.subject in subjects])

    def _options(self, sheet, format, which):
        habits, options = self._habits, {}
        if which != "none":
            options |= {} if habits.profiles and "profile" in sheet.headers else {"profile": "a"}
            options |= {"args": {"style": habits.style}} if habits.style else {}
            if habits.profiles and sheet.suffix:
                options.pop("profile", None)
        if which in ("all", "unchecked") and format != "jsonl":
            key = KEY_HEADERS[habits.key] if habits.key != "job.key" else None
            for header, option in (
                (PROMPT, {"map": {PROMPT: "prompt"}}),
                ("Note", {"keep": ["Note"]}),
                ("photo", {"file_columns": ["photo"]}),
                (key, {"key_column": key}),
            ):
                options |= option if header in sheet.headers else {}
        return options

    def _save(self, sheet, format, all_pictures):
        folder = self._new_folder()
        sheet.save(path := folder / f"orders.{format}")
        for line in sheet.lines:
            photo = line.values.photo
            if photo and (all_pictures or not self._has_picture(sheet, line, format)):
                (folder / photo.name).write_text(photo.content)
        return path

    def _has_picture(self, sheet, line, format):
        """Whether the batch has the line's picture, and can know the line without seeing it."""
        order = self.judge.live().get(line.order)
        return (
            order
            and order.home == "march"
            and order.sent.photo == order.wanted.photo == line.values.photo
            and (
                self.judge.is_named(line, self._has_keys(sheet, format))
                or (order.shapes == {_shape(format)} and line.values == order.sent)
            )
        )

    # The jobs

    def edit(self, row=0, cell="prompt", late=False):
        """Do what `job edit` does."""
        self._change_job(ways.edit, row, cell, lambda job, paid: late or not paid)

    def mend(self, row=0, cell="prompt", late=False):
        """Press "Edit and send again" on a job that failed or was cancelled."""
        self._change_job(
            ways.mend, row, cell, lambda job, paid: job.state in _ENDED and (late or not paid)
        )

    def pay_again(self, row=0, cell="prompt"):
        """Press "Edit and pay again", which asks for a second payment."""
        self._change_job(
            ways.pay_again, row, cell, lambda job, paid: job.state in _ENDED and job.receipt
        )

    def make_again(self, row=0):
        """Press "Make again" twice, on a row that has succeeded and is in no other batch."""
        jobs, batches = self._jobs(), self._client.batches
        numbers = [
            number
            for number, order in self.judge.live().items()
            if order.batches == {"march"} and jobs[order.job].state == "succeeded"
        ]
        if (number := _pick(numbers, row)) is None:
            return
        old = jobs[self.judge.orders[number].job]
        quote = batches.quote_row("march", old.row)
        new, again = (batches.make_again("march", old.row, quote=quote).id for _ in range(2))
        self._say(f"job {old.id} as job {new}")
        self.counts["rows made again"] += 1
        self.judge.start_anew(number, new)
        if again != new:
            raise Breach("second job", f"one quote gave the jobs {new} and {again}")

    def _change_job(self, change, row, cell, fits):
        jobs, judge = self._jobs(), self.judge
        numbers = [n for n, order in judge.live().items() if fits(jobs[order.job], n in judge.paid)]
        if (number := _pick(numbers, row)) is None:
            return
        order, before = judge.orders[number], self._all_that_shows()
        values = self._changed(order.wanted, cell)
        self._say(f"job {order.job}: {values}")
        try:
            id = change(self._store, order.job, order.wanted, values, self._new_folder())
        except Refused as refusal:
            excused = change is not ways.pay_again and judge.is_fixed(number, jobs)
            self._refused(refusal, excused or jobs[order.job].restored, before)
            return
        self.counts[f"changed by {change.__name__}"] += 1
        if change is ways.pay_again:
            judge.start_anew(number, id)
        order.want(values)
        if id != order.job:
            raise Breach("second job", f"{values} had job {order.job}: {id}")
        if number in judge.paid and not jobs[order.job].restored:
            raise Breach("changed when paid", f"job {order.job} was given {values}")

    def cancel(self, row=None):
        """Cancel one job, or the batch."""
        if row is None:
            for batch in self._batches():
                self._client.batches.cancel(batch)
        elif job := _pick([job for job in self._jobs().values() if job.state in _UNFINISHED], row):
            self._client.jobs.cancel(job.id)

    def retry(self, row=None):
        """Retry one job, or all that failed, as the overview does."""
        ended = [job for job in self._jobs().values() if job.state in _ENDED]
        current = [order.job for order in self.judge.orders.values()]
        if row is None:
            self._client.jobs.retry_all(state="failed")
        elif job := _pick(ended, row):
            # A job that another has replaced is rightly refused.
            with contextlib.suppress(() if job.id in current else Conflict):
                self._client.jobs.retry(job.id)

    def resume(self):
        for batch in self._batches():
            self._client.batches.resume(batch)

    def run(self, payments=None, troubles=()):
        """Run a worker until nothing is left to do, or stop it after so many `payments`."""
        unpaid = [
            o.wanted.subject for n, o in self.judge.orders.items() if n not in self.judge.paid
        ]
        shop.troubles = {_pick(unpaid, row): trouble for row, trouble in troubles}
        worker, before = Worker(app, concurrency=1, browsers=1), len(shop.ledger)
        shop.after_payment = lambda: len(shop.ledger) - before == payments and worker.stop()
        asyncio.run(asyncio.wait_for(worker.run(drain=True), _LONGEST_RUN))
        for payment in shop.ledger[before:]:
            self._say(f"job {payment.job} paid for {payment.values}")
        self.counts["payments"] += len(shop.ledger) - before
        self.judge.read_ledger()
        self._settle_doubts()
        self._say(", ".join(f"{job.id} {job.state}" for job in self._jobs().values()))

    def _settle_doubts(self):
        """Look at the site for each job that waits for a person, as the manual says."""
        jobs = self._jobs()
        for number, order in self.judge.orders.items():
            if order.job in jobs and jobs[order.job].reason == "needs_decision":
                self.counts["doubts settled"] += 1
                if (payment := self.judge.paid.get(number)) is None:
                    self._client.jobs.resolve(order.job, not_submitted=True)
                    continue
                if payment.values != order.wanted:
                    folder = self._new_folder()
                    ways.edit(self._store, order.job, order.wanted, payment.values, folder)
                    order.want(payment.values)
                self._client.jobs.resolve(order.job, receipt=payment.receipt)

    # What comes back

    def export(self, format="csv", batch="march"):
        """Export the batch, fetch its files and its zip, and follow each row to its own."""
        if batch not in self._batches():
            return
        folder = self._new_folder()
        self._client.batches.export(batch, folder / f"done.{format}")
        self._client.batches.fetch(batch, out := folder / "out")
        fetched = (path for path in out.rglob("*") if path.is_file())
        places = {"folder": {p.relative_to(out).as_posix(): p.read_text() for p in fetched}}
        if places["folder"]:
            zipped = ways.answer(self._store.api.get(f"/batches/{batch}/files")).content
            with zipfile.ZipFile(io.BytesIO(zipped)) as archive:
                places["zip"] = {name: archive.read(name).decode() for name in archive.namelist()}
        export = Export(folder / f"done.{format}")
        self.judge.check_export(export, batch, self._jobs(), places)
        self.counts["files followed"] += len(places["folder"])
        if batch == "march" and format != "jsonl":
            self._export = export

    # The store

    def prune(self):
        before = self._jobs()
        self._client.prune(0)
        gone = before.keys() - self._jobs().keys()
        self._say(f"jobs {sorted(gone)}")
        self.counts["jobs pruned"] += len(gone)
        if early := [id for id in gone if before[id].state in _UNFINISHED]:
            raise Breach("lost row", f"the unfinished jobs {early} were pruned")
        for order in self.judge.orders.values():
            order.pruned |= order.job in gone

    def back_up(self):
        self._client.backup(folder := self._new_folder())
        self._backups.append((folder, self.judge.remember(), copy.copy(self._told)))

    def restore(self, backup=-1):
        """Restore to a new store, from any backup so far."""
        if not self._backups:
            self.back_up()
        folder, orders, told = _pick(self._backups, backup)
        profiles = {order.job: order.wanted.profile for order in orders.values()}
        if any(profiles.get(p.job, p.values.profile) != p.values.profile for p in shop.ledger):
            self._say("left out: a restore misses a job that was moved to another profile since")
            return
        self._store.close()
        self._store = Store(self._new_folder(), self._postgres)
        self._client.restore(folder, settle=0)
        self.judge.go_back_to(orders)
        self._told = copy.copy(told)
        self.counts["restores"] += 1
        # The manual says to look at the site before sending again what the backup lacks.
        for sheet in filter(None, [self._original, self._export]):
            sheet.lines[:] = [
                n for n in sheet.lines if n.order in orders or not self.judge.was_ever_paid(n.order)
            ]
        for line in self._original.lines:
            if self.judge.is_unknowable(line, with_keys=bool(self._habits.key)):
                line.values = orders[line.order].sent

    def finish(self):
        """Let everything run. Then each row that was accepted has been paid for, once."""
        for state in _ENDED:
            self._client.jobs.retry_all(state=state)
        for _ in range(4):
            left = [job for job in self._jobs().values() if job.state != "succeeded"]
            if all(job.final and self.judge.was_replaced(job.id) for job in left):
                break
            self.resume()
            for state in _ENDED:
                self._client.jobs.retry_all(state=state)
            self.run()
        self.judge.read_ledger()
        self.judge.check_all_paid(self._jobs())
        if breaches := self._client.audit().breaches:
            raise Breach("audit", str(breaches))

    @property
    def _client(self):
        return self._store.client

    def _jobs(self):
        return {job.id: job for job in reversed(self._client.jobs.list(limit=1000))}

    def _batches(self):
        return [batch.name for batch in self._client.batches.list()]

    def _all_that_shows(self):
        shown = [
            (job.id, job.state, job.args, job.files, job.profile, job.row, job.workspace)
            for job in self._jobs().values()
        ]
        for batch in self._client.batches.list():
            self._client.batches.export(batch.name, path := self._folder / "shown.jsonl")
            # A job's detail may count down the seconds.
            rows = [row | {"job.detail": ""} for row in Export(path).records()]
            shown.append((batch.name, batch.rows, batch.paused, batch.trial, rows))
        return shown

    def _sheet(self, name):
        return self._export if name == "export" and self._export else self._original

    def _new_folder(self):
        (folder := self._folder / str(next(self._folders))).mkdir()
        return folder

    def _new_line(self, **values):
        habits, number = self._habits, next(self._numbers)
        key = habits.key and f"{number:04}"
        usual = Values(
            prompt=f"fox{number}",
            size=2 if number % 3 else None,
            photo=Picture(f"p{number}.png", f"p{number}")
            if habits.pictures and number % 4
            else None,
            order_no=key if habits.key == "taken" else None,
            style=habits.style,
            profile="b" if habits.profiles and number % 2 else "a",
        )
        return Line(number, usual._replace(**values), key)

    def _changed(self, values, cell):
        """No change gives a row the values that another has had."""
        fresh = next(self._numbers) + 10
        prompt = f"{values.subject} take {fresh}"
        if cell == "photo" and self._habits.pictures:
            return values._replace(photo=Picture(f"p{fresh}.png", f"p{fresh}"))
        if cell == "photo file" and values.photo:
            return values._replace(photo=values.photo._replace(content=f"p{fresh}"))
        if cell == "profile":
            return values._replace(prompt=prompt, profile="a" if values.profile == "b" else "b")
        if cell == "no size":
            return values._replace(prompt=prompt, size=None)
        return values._replace(size=fresh) if cell == "size" else values._replace(prompt=prompt)

    def _has_twin(self, line):
        return sum(n.values.subject == line.values.subject for n in self._original.lines) > 1

    def _was_never_changed(self, line):
        subject = line.values.subject
        orders = [order for order in self.judge.orders.values() if order.sent.subject == subject]
        lines = [each for each in self._original.lines if each.values.subject == subject]
        return len(orders) <= len(lines) and all(
            each == line.values
            for each in [*(n.values for n in lines), *(v for o in orders for v in o.earlier)]
        )


def _pick(choices, number):
    return choices[number % len(choices)] if choices else None


def _shape(format):
    return {None: "rows", "jsonl": "lines"}.get(format, "table")
