"""An agent's tabs, as its own process sees them. Each is a job in whichever holds the lease."""

import asyncio
import contextlib
from collections import deque
from typing import Any

from leasewright.agents.in_worker.channel import HOST, Channel, Closed
from leasewright.agents.in_worker.terms import ACTION_SECONDS, DOWNLOAD_SECONDS, tab_task
from leasewright.agents.jobs import AgentsJobs, NeedsPerson, needs_person
from leasewright.agents.tool import Answer, Call
from leasewright.client.client import backend_of
from leasewright.errors import LeasewrightError, NotFound, TimedOut
from leasewright.model import limits
from leasewright.model.records import JobRecord
from leasewright.model.values import count, quoted

_LOST = "its job was cancelled, or the process that had the browser ended"
_SLACK = 15.0


class Tab:
    def __init__(self, id: int, channel: Channel, wait: float) -> None:
        self.id = id
        self.ended: str | None = None
        self._channel, self._wait = channel, wait
        self._owed: deque[asyncio.Future[Answer | None]] = deque()
        self._reading = asyncio.create_task(self._read())

    async def order(self, action: str, **fields: Any) -> Answer:
        answer: Answer | None = None
        if asked := self.ended is None:
            limit = {"download": DOWNLOAD_SECONDS, "lock": self._wait}.get(action, 0)
            self._owed.append(owed := asyncio.get_running_loop().create_future())
            self._channel.send({"action": action, **fields})
            # Not cancelled with the call: answers come in the order of the orders.
            limit += (ACTION_SECONDS + _SLACK) * len(self._owed)
            if not (await asyncio.wait([owed], timeout=limit))[0]:
                self.ended = "the process that has the browser does not answer"
                self._channel.close()
            answer = await asyncio.shield(owed)
        if action == "close_tab":
            return {"closed": True}
        if answer is None:
            unsure = " This call may or may not have reached the site." if asked else ""
            raise NotFound(
                f"Tab {self.id} was closed because {self.ended}\n"
                f"Call open_tab for a new one.{unsure}"
            )
        if "error" in answer:
            raise LeasewrightError(answer["error"])
        return answer

    async def drop(self) -> None:
        self.ended = self.ended or "its agent went away"
        self._channel.close()
        await self._reading

    async def _read(self) -> None:
        with contextlib.suppress(Closed):
            while "ended" not in (answer := await self._channel.receive()):
                self._owed.popleft().set_result(answer)
            self.ended = answer["ended"]
        self.ended = self.ended or _LOST
        self._channel.close()
        while self._owed:
            self._owed.popleft().set_result(None)


class Tabs:
    def __init__(self, jobs: AgentsJobs, idle: float, lock_timeout: float) -> None:
        self.idle, self.lock_timeout = idle, lock_timeout
        self._jobs = jobs
        self._tabs: dict[str, Tab] = {}

    def find(self, name: str) -> Tab:
        if name not in self._tabs:
            raise NotFound(f"You have no tab {quoted(name)}. Call open_tab for one.")
        return self._tabs[name]

    async def open(self, profile: str, call: Call) -> Tab:
        client, loop = self._jobs.client, asyncio.get_running_loop()
        cipher = (await asyncio.to_thread(backend_of, client)).cipher
        await asyncio.to_thread(self._jobs.find_worker, tab_task())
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
        # Somebody is waiting for it, so it goes ahead of any batch.
        sent = loop.run_in_executor(
            None,
            lambda: client.enqueue(tab_task(), args, profile=profile, priority=limits.PRIORITY),
        )
        try:
            id = (await asyncio.shield(sent)).id
            await self._until_reached(id, reached, call)
        except BaseException:
            if not reached.cancel():
                reached.result().close()
            await asyncio.shield(self._withdraw(sent))
            raise
        finally:
            listener.close()
        tab = self._tabs[str(id)] = Tab(id, reached.result(), self._jobs.wait)
        return tab

    async def close(self) -> None:
        await asyncio.gather(*(tab.drop() for tab in self._tabs.values()))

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
        raise TimedOut(f"No tab came within {self._jobs.wait:g} s. Try again. {why}")

    async def _withdraw(self, sent: asyncio.Future[JobRecord]) -> None:
        with contextlib.suppress(LeasewrightError):
            await asyncio.to_thread(self._jobs.client.jobs.cancel, (await sent).id)
