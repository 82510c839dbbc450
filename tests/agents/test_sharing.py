"""Several agents, a batch and a worker on one login."""

import asyncio

import pytest

from tests.agents.agents import agent, started_workers
from tests.support.processes import browser_of
from tests.support.stores import kinds
from tests.support.waiting import until_async


async def generate_by_hand(someone, site, prompt, all_open):
    tab = await someone.open(f"{site.url}/compose?workspace={prompt}")
    await tab.do("type", 'textbox "Prompt"', text=prompt)
    await all_open.wait()
    await tab.do("lock")
    await tab.do("click", 'button "Continue"')
    await tab.do("click", 'button "Generate"')
    await tab.do("unlock")
    return tab


def send_batch(fleet, site):
    rows = [{"args": {"site": site.url, "prompt": f"row-{n}"}, "profile": "studio"} for n in "123"]
    return fleet.client.enqueue_many("generate", rows)


@pytest.mark.parametrize("first", ["an agent", "the batch", "a worker"])
async def test_three_agents_and_a_batch_share_one_browser(fleet, site, first):
    worker = fleet.start().until_ready() if first == "a worker" else None
    batch = send_batch(fleet, site) if first != "an agent" else None
    tasks = {"tasks": None} if worker else {}
    prompts, all_open = ["ant", "bee", "cat"], asyncio.Barrier(4)

    async with agent(fleet, **tasks) as a, agent(fleet, **tasks) as b, agent(fleet, **tasks) as c:
        work = asyncio.gather(
            *(
                generate_by_hand(*pair, all_open)
                for pair in zip((a, b, c), [site] * 3, prompts, strict=True)
            )
        )
        await asyncio.wait(
            [work, asyncio.create_task(all_open.wait())], return_when="FIRST_COMPLETED"
        )
        batch = batch or send_batch(fleet, site)
        tabs = await work
        done = await asyncio.to_thread(fleet.client.jobs.wait_all, batch, 120)

        for tab, prompt in zip(tabs, prompts, strict=True):
            seen = (await tab.do("snapshot"))["snapshot"]
            assert [each for each in prompts if f": {each}\n" in seen] == [prompt]
        assert "You have no tab" in await a.refusal("snapshot", tab=tabs[1].name)
        assert "not one of this server's" in await a.refusal("get_job", id=tabs[1].id)
        assert len(started_workers(fleet)) == (worker is None)

    assert [job.state for job in done] == ["succeeded"] * 3
    assert sorted(each.prompt for each in site.submissions) == [*prompts, "row-1", "row-2", "row-3"]
    assert not any(each.crossed for each in site.submissions)
    assert len({browser_of(visit) for visit in site.requests}) == 1
    assert len({visit.headers["cookie"] for visit in site.requests}) == 1
    assert site.sign_ins == []
    assert {"claimed", "lock_acquired", "lock_released"} <= set(kinds(fleet.client, tabs[0]))
    assert fleet.client.audit().breaches == []


async def test_after_the_worker_is_killed_the_agents_open_new_tabs(fleet, site):
    async with agent(fleet, "--lease-ttl=6") as first, agent(fleet) as other:
        await first.open(f"{site.url}/account")
        lost = await other.open(f"{site.url}/account")
        started_workers(fleet)[0].kill()

        told = await lost.refusal("snapshot")
        assert "the process that had the browser ended" in told
        assert "Call open_tab for a new one" in told
        again = await other.open(f"{site.url}/account")

        assert "Signed in as" in again.seen["snapshot"]
        await until_async(lambda: fleet.client.jobs.get(lost.id).state == "cancelled")
    assert site.sign_ins == []


async def test_a_tab_counts_against_tabs_and_ends_when_it_idles_or_its_agent_goes(fleet, site):
    fleet.client.profiles.set("studio", tabs=1)
    fleet.start().until_ready()
    async with agent(fleet, "--wait=1") as impatient:
        async with agent(fleet) as first:
            taken = await first.open(site.url)
            assert "allows 1 tab, and none is free" in await impatient.refusal(
                "open_tab", url=site.url
            )
            assert fleet.client.jobs.get(taken.id + 1).state == "cancelled"
        assert fleet.client.jobs.wait(taken.id, 60).result == "its agent went away"

    async with agent(fleet, "--idle=1") as lazy:
        tab = await lazy.open(site.url)
        await until_async(lambda: fleet.client.jobs.get(tab.id).final)
        assert "it was not used for 1 s" in await tab.refusal("snapshot")


async def test_the_lock_of_a_silent_agent_ends_after_its_tab_has_closed(fleet, site):
    async with agent(fleet, "--lock-timeout=3") as silent:
        tab = await silent.open(f"{site.url}/account")
        site.pages["/talk"] = "<script>setInterval(() => fetch('/region?talking'), 5)</script>"
        await tab.do("navigate", url=f"{site.url}/talk")
        await tab.do("lock")
        (waiting, *_) = send_batch(fleet, site)
        await until_async(lambda: site.entries)

        assert "held the lock for longer than 3 s" in await tab.refusal("snapshot")
        await until_async(lambda: fleet.client.jobs.get(waiting).final)

    talking = [
        visit.time for visit in site.requests if "talking" in visit.query or visit.path == "/region"
    ]
    assert max(talking) < site.entries[0].time
    assert fleet.client.jobs.get(tab.id).reason == "lock_timeout"


async def test_a_lock_that_is_taken_is_waited_for_only_so_long(fleet, site):
    async with agent(fleet) as first, agent(fleet, "--wait=8") as second:
        holding, waiting = await first.open(site.url), await second.open(site.url)
        assert (await holding.do("lock"))["locked"] and (await holding.do("lock"))["locked"]
        assert "Call lock again" in await waiting.refusal("lock")
        await holding.do("unlock")
        assert (await waiting.do("lock"))["locked"]


async def test_a_paused_or_signed_out_profile_says_what_a_person_must_do(fleet, site):
    async with agent(fleet) as someone:
        tab = await someone.open(site.url)
        fleet.client.profiles.pause("studio")
        await until_async(lambda: fleet.client.jobs.get(tab.id).final)
        for told in (
            await tab.refusal("snapshot"),
            await someone.refusal("open_tab", url=site.url),
            await someone.refusal("generate", site=site.url, prompt="fox", key="k"),
        ):
            assert "A person must act" in told and "leasewright profile resume studio" in told
        fleet.client.profiles.resume("studio")
        assert (await someone.call("generate", site=site.url, prompt="fox", key="k"))[
            "state"
        ] == "succeeded"

        # The browser is open by now, and has passed its check.
        site.sign_out("studio")
        told = await someone.refusal("open_tab", url=site.url)
        assert "A person must act" in told and "leasewright profile login studio" in told
    assert len(site.submissions) == 1
