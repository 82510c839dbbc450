"""An agent's tabs, as its own process sees them. Each is a job in whichever holds the lease."""

import asyncio
import contextlib
import time
from typing import Any

from leasewright.agents.in_worker.channel import HOST, Channel, Closed
from leasewright.agents.in_worker.terms import tab_task
from leasewright.agents.jobs import AgentsJobs, NeedsPerson, needs_person
from leasewright.agents.tab import Tab
from leasewright.agents.tool import Answer, Call
from leasewright.client.client import backend_of
from leasewright.errors import LeasewrightError, NotFound, TimedOut
from leasewright.model import limits
from leasewright.model.records import JobRecord
from leasewright.model.values import count, quoted

# For the store to say why no tab came, and again to withdraw its job.
_GRACE = 2.0


class Tabs:
    def __init__(self, jobs: AgentsJobs, idle: float, lock_timeout: float) -> None:
        self.idle, self.lock_timeout = idle, lock_timeout
        self._jobs = jobs
        self._tabs: dict[str, Tab] = {}
        self._unknown: list[Tab] = []
        self._withdrawals: set[asyncio.Task[None]] = set()

    def find(self, name: str) -> Tab:
        if name not in self._tabs:
            raise NotFound(f"You have no tab {quoted(name)}. Call open_tab for one.")
        return self._tabs[name]

    async def open(self, profile: str, call: Call) -> Tab:
        client, loop = self._jobs.client, asyncio.get_running_loop()
        cipher = (await asyncio.to_thread(backend_of, client)).cipher
        reached: asyncio.Future[Channel] = loop.create_future()

        async def admit(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            channel = Channel(reader, writer, cipher)
            with contextlib.suppress(Closed, LeasewrightError):
                await channel.greet((await asyncio.shield(sent)).id, listening=True)
                if not reached.done():
                    reached.set_result(channel)
                    return
            channel.close()

        listener = await asyncio.start_server(admit, HOST, 0)
        terms = {"agent": call.agent, "idle": self.idle, "lock_timeout": self.lock_timeout}
        args = terms | {"port": listener.sockets[0].getsockname()[1]}
        sent = loop.run_in_executor(None, self._send, profile, args)
        try:
            async with asyncio.timeout(self._jobs.deadline(call) + _GRACE - time.monotonic()):
                id = (await asyncio.shield(sent)).id
                await self._until_reached(id, reached, call)
        except BaseException as error:
            if not reached.cancel():
                reached.result().close()
            self._withdrawals.add(withdrawal := asyncio.create_task(self._withdraw(sent)))
            withdrawal.add_done_callback(self._withdrawals.discard)
            await asyncio.wait([withdrawal], timeout=_GRACE)
            if type(error) is TimeoutError:
                raise self._none_came("The store is slow to answer.") from None
            raise
        finally:
            listener.close()
        tab = self._tabs[str(id)] = Tab(id, reached.result(), self._jobs)
        return tab

    def disown(self, tab: Tab) -> None:
        """The agent never learns of it, and it would take up a place until it idles."""
        tab.leave()
        self._unknown.append(tab)

    def news(self, tab: Tab) -> Answer:
        """With the files of tabs that the agent cannot ask about."""
        news = tab.news.take()
        if strays := [file for each in self._unknown for file in each.news.take_downloads()]:
            news["downloads"] = news.get("downloads", []) + strays
        return news

    async def close(self) -> None:
        await asyncio.gather(*(tab.drop() for tab in self._tabs.values()), *self._withdrawals)

    def _send(self, profile: str, args: dict[str, Any]) -> JobRecord:
        self._jobs.find_worker(task := tab_task())
        # Somebody is waiting for it, so it goes ahead of any batch.
        return self._jobs.client.enqueue(task, args, profile=profile, priority=limits.PRIORITY)

    async def _until_reached(self, id: int, reached: asyncio.Future[Channel], call: Call) -> None:
        watching = asyncio.create_task(self._raise_why_not(id, call))
        try:
            ends: list[asyncio.Future[Any]] = [reached, watching]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            if not reached.done():
                watching.result()
        finally:
            watching.cancel()

    async def _raise_why_not(self, id: int, call: Call) -> None:
        async for job in self._jobs.watch(id, call):
            if needs_person(job):
                raise NeedsPerson(job, "Afterwards, call open_tab again.")
            if job.final:
                why = job.detail or f"Its job was {job.state}."
                raise LeasewrightError(f"No tab was opened. Try again. {why}")
        profile = await asyncio.to_thread(self._jobs.client.profiles.get, str(job.profile))
        why = call.status
        if profile.running >= profile.tabs:
            why = (
                f"Profile {profile.name} allows {count(profile.tabs, 'tab')}, and none is free. "
                "Close one of yours, or a person can allow more with: "
                f"leasewright profile set {profile.name} --tabs N"
            )
        raise self._none_came(why)

    def _none_came(self, why: str) -> TimedOut:
        return TimedOut(f"No tab came within {self._jobs.wait:g} s. Try again. {why}")

    async def _withdraw(self, sent: asyncio.Future[JobRecord]) -> None:
        with contextlib.suppress(LeasewrightError):
            await asyncio.to_thread(self._jobs.client.jobs.cancel, (await sent).id)
