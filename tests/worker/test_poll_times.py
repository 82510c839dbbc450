"""Whole batches on a virtual clock, polled as planned and as they would be with no learning."""

import random
from statistics import mean

import pytest

from benchmarks.rows.slots import limit
from leasewright.model.forecast import Forecast
from leasewright.store.runs.renders import REMEMBERED, History, too_late
from leasewright.tasks.options import Options
from leasewright.worker import delays, poll_times

pytestmark = pytest.mark.quick

OPTIONS = Options.read({})
TIME_TO_POLL, TIME_TO_SUBMIT = 0.02, 0.4
# So that no result depends on where a render's time happens to fall between two usual polls.
SCALES = (0.86, 0.92, 0.98, 1.04, 1.1)


def run(times, slots, spans=None):
    """The batch's time over the site's limit, and its polls for each render. It adds to `spans`."""
    queued, waiting, polls, now, last_end = enumerate(times), {}, 0, 0, -100

    def sleep(job, since, waited):
        at = None
        if spans is not None:
            history = History(spans[:REMEMBERED], last_end, len({*waiting, job}))
            at = poll_times.plan(OPTIONS, "studio", job, since, waited, history).poll_at
        at = at or waited + delays.poll_delay(OPTIONS, "studio", since + waited, since)
        waiting[job] = since + at, since, waited

    def submit(at):
        if found := next(queued, None):
            sleep(found[0], at, 0)

    for slot in range(slots):
        submit(slot * TIME_TO_SUBMIT / 2)
    while waiting:
        job = min(waiting, key=waiting.get)
        due, since, before = waiting.pop(job)
        now, polls = max(due, now) + TIME_TO_POLL, polls + 1
        if (waited := now - since) < times[job]:
            sleep(job, since, waited)
            continue
        if spans is not None:
            if latest := too_late(waited, [end for _, end in spans[:REMEMBERED]]):
                for other, (due, since, asked) in waiting.items():
                    skips = due - since > min(asked * 1.5, asked + 91)
                    if due - since > latest and (asked < waited or skips):
                        waiting[other] = since + waited, since, asked
            spans.insert(0, (before, waited))
        last_end = now
        submit(now + TIME_TO_SUBMIT)
    return now / limit(times, slots), polls / len(times)


def beside_usual(times, slots, taught=None):
    """Its time and its polls, each over those of the usual polls."""
    ratios = []
    for scale in SCALES:
        spans, scaled = [], [each * scale for each in times]
        if taught:
            run([taught * scale] * slots * 3, slots, spans)
        ratios.append(
            [a / b for a, b in zip(run(scaled, slots, spans), run(scaled, slots), strict=True)]
        )
    return [*map(mean, zip(*ratios, strict=True))]


def drawn(draw, count=40):
    chance = random.Random(1)
    return [draw(chance) for _ in range(count)]


@pytest.mark.parametrize("seconds", [55, 60, 61, 70])
def test_even_renders_keep_the_slots_full_on_four_polls(seconds):
    time, polls = run([seconds] * 60, 6, [])
    assert time < 1.03 and polls < 4


def test_spread_renders_keep_the_slots_full_on_six_polls():
    time, polls = run(drawn(lambda chance: chance.uniform(48, 72), 60), 6, [])
    assert time < 1.06 and polls < 6


@pytest.mark.parametrize(
    "times",
    [
        drawn(lambda chance: chance.choice([8, 60])),
        drawn(lambda chance: chance.lognormvariate(4, 0.7)),
        drawn(lambda chance: chance.uniform(1440, 2160), 16),
        [3] * 20,
        [0.5] * 20,
    ],
    ids=["two kinds", "wide", "half an hour", "short", "at once"],
)
def test_other_sites_are_no_slower_and_get_no_more_polls(times):
    time, polls = beside_usual(times, 4)
    assert time < 1.005 and polls <= 1


@pytest.mark.parametrize("slots", [1, 2, 6])
@pytest.mark.parametrize(("was", "now"), [(60, 5), (60, 20), (60, 50), (60, 80), (5, 40)])
def test_a_site_whose_times_have_changed_is_no_slower_and_gets_no_more_polls(was, now, slots):
    time, polls = beside_usual([now] * slots * 4, slots, taught=was)
    assert time < 1.01 and polls <= 1


@pytest.mark.parametrize(("was", "now", "slots"), [(600, 10, 12), (600, 100, 4), (1800, 1000, 4)])
def test_so_it_is_when_the_new_times_are_spread(was, now, slots):
    times = drawn(lambda chance: now * chance.uniform(0.6, 1.4), slots * 4)
    time, polls = beside_usual(times, slots, taught=was)
    assert time < 1.01 and polls <= 1


def test_a_lone_job_with_no_history_is_polled_as_usual():
    for waited in (0, 2, 50, 4_000):
        assert poll_times.plan(OPTIONS, "studio", 7, 0, waited, History([], 0, 1)) == (None, None)


def test_no_poll_is_planned_past_the_poll_timeout():
    history, options = History([(99, 100)], 0, 100), Options.read({"poll_timeout": 30})
    assert poll_times.plan(OPTIONS, "studio", 50, 0, 0, history).poll_at > 99
    assert poll_times.plan(options, "studio", 50, 0, 0, history).poll_at is None


def test_the_first_poll_of_a_quick_task_is_left_to_its_usual_time():
    history = History([(0, 1)], 0, 1)
    assert poll_times.plan(OPTIONS, "studio", 1, 0, 0, history).poll_at is None


def test_a_job_that_keeps_its_tab_leaves_no_early_poll_to_the_others():
    history, options = History([(99, 100)], 0, 100), Options.read({"keep_page": True})
    assert poll_times.plan(options, "studio", 50, 1_000, 2, history).poll_at == 4


def test_the_next_job_configures_ahead_only_of_a_result_whose_time_is_known():
    def near_from(waited, *spans):
        return poll_times.plan(OPTIONS, "studio", 1, 0, waited, History(spans, 0, 1)).near_from

    assert near_from(0, (600, 610)) == pytest.approx(586)
    assert near_from(0, (400, 800)) is None
    assert near_from(611, (600, 610)) is None


def test_spans_that_overlap_place_the_result_where_they_agree():
    forecast = Forecast([(0, 61), (58, 75), (45, 62)])
    assert 58 <= forecast.time_for(0.05) < forecast.time_for(0.95) <= 61


def test_any_history_gives_a_poll_that_is_neither_at_once_nor_later_than_all_it_knows():
    chance = random.Random(2)
    for job in range(400):
        times = [0, 0, *(10 ** chance.uniform(-4, 4) for _ in range(4))]
        spans = [sorted(chance.choices(times, k=2)) for _ in range(chance.randint(1, REMEMBERED))]
        history, waited = History(spans, 0, chance.randint(1, 200)), chance.choice(times)
        at = poll_times.plan(OPTIONS, "studio", job, chance.choice([0, 1e9]), waited, history)[0]
        if at is None:
            assert waited <= 1  # Only a first poll is left to its usual time.
        else:
            assert waited + 1 <= at <= max(waited, *times) + 91
