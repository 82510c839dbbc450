"""One tab, as its agent's server sees it. Each call ends by its deadline, and the work goes on."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any

from leasewright.agents.in_worker.channel import Channel, Closed
from leasewright.agents.in_worker.folder import hand_over
from leasewright.agents.in_worker.terms import ACTION_SECONDS, IN_PROGRESS, Order
from leasewright.agents.jobs import AgentsJobs
from leasewright.agents.tab_news import Download, News
from leasewright.agents.tool import Answer
from leasewright.errors import LeasewrightError, NotFound, TimedOut, message_of

_LOST = "its job was cancelled, or the process that had the browser ended"
_UNSURE = "It may or may not have reached the site."
# No order takes this long past its call's end, unless the worker is frozen.
_SILENCE = 3 * ACTION_SECONDS
# Most files take only a moment, and the action's own answer can then give their paths.
_FILE_SECONDS = 3.0
# For the worker's own word, which is more exact, to arrive in time.
_MARGIN = 0.25
_DOWNLOADING = (
    "The download goes on, even if you close the tab. A later answer of this tab gives its path. "
    "To wait for it, call download with the same arguments, which fetches nothing twice."
)
_SAME_DOWNLOAD = "An earlier call began this download, so nothing was clicked or fetched again."
_FINISHING = (
    "What is listed here goes on, and the tab keeps its place until that is done. "
    "Call close_tab again for the outcome."
)


@dataclass
class _Sent:
    order: Order
    answer: Answer | None = None
    abandoned: bool = False
    """Its call has ended, so a later answer must give its outcome."""
    matters: bool = True


class Tab:
    """The worker has one order at a time. The rest wait here, where they can still be withdrawn."""

    def __init__(self, id: int, channel: Channel, jobs: AgentsJobs) -> None:
        self.id = id
        self.ended: str | None = None
        self.news = News()
        self._channel, self._jobs = channel, jobs
        self._turn = asyncio.Lock()
        self._sent: _Sent | None = None
        self._view = 0
        self._closing = False
        self._copies: dict[int, asyncio.Task[None]] = {}
        files, private = jobs.permissions.files, jobs.permissions.private
        channel.send({"files": files and str(files), "private": [*map(str, private)]})
        self._reading = asyncio.create_task(self._read())

    async def go_to_first_page(self, url: str, deadline: float) -> Answer:
        """However little time is left, since the agent is given the tab and told that it loads."""
        order = Order("navigate", {"url": url}, max(deadline, time.monotonic()) + ACTION_SECONDS)
        return await self._act(order, deadline)

    async def act(self, action: str, arguments: dict[str, Any], deadline: float) -> Answer:
        return await self._act(self._order(action, arguments, deadline), deadline)

    async def ask(self, action: str, arguments: dict[str, Any], deadline: float) -> Answer:
        """For an order that is safe to repeat."""
        order = self._order(action, arguments, deadline)
        async with self._its_turn(order, deadline):
            sent = self._send(order, matters=action in ("lock", "unlock"))
        with self._awaiting(sent):
            if not await self.news.until(lambda: sent.answer, deadline):
                raise TimedOut(f"{self._too_slow(order)}. Call {action} again.")
        return self._received(sent)

    async def download(self, arguments: dict[str, Any], deadline: float) -> Answer:
        order, news, sent = self._order("download", arguments, deadline), self.news, None
        if news.download_of(order.source) is None:
            async with self._its_turn(order, deadline):
                if news.download_of(order.source) is None:
                    sent = self._send(order)
        if sent:
            with self._awaiting(sent):
                answered = await news.until(lambda: sent.answer, deadline)
            file = news.download_of(order.source)
            if file is None and not answered:
                return self._goes_on(order)
            file = file or news.downloads[self._received(sent)["number"]]
        else:
            file = news.download_of(order.source)
        assert file
        if not await news.until(lambda: file.over, deadline):
            return {"note": _DOWNLOADING} | file.facts
        file.told, file.source = True, None
        if "error" in file.facts:
            raise LeasewrightError(file.facts["error"])
        return file.facts if sent else {"note": _SAME_DOWNLOAD} | file.facts

    async def close(self, deadline: float) -> Answer:
        with contextlib.suppress(LeasewrightError):
            async with self._its_turn(Order("close_tab", {}, deadline), deadline):
                pass
        self.leave()
        confirmed = await self.news.until(lambda: self.ended, deadline)
        await self._for_a_moment([*self.news.downloads.values()], deadline)
        going = any(each.going for each in self.news.downloads.values()) or self.news.unanswered
        return {"closed": True} | ({"note": _FINISHING} if going or not confirmed else {})

    def leave(self) -> None:
        """Have it close once its work is done, and go on hearing of that work."""
        if not (self._closing or self.ended):
            self._closing = True
            self._channel.send(Order("close_tab", {}, 0)._asdict())

    async def drop(self) -> None:
        self.ended = self.ended or "its agent went away"
        self._channel.close()
        await self._reading

    def _order(self, action: str, arguments: dict[str, Any], deadline: float) -> Order:
        return Order(action, arguments, deadline - min(_MARGIN, self._jobs.wait / 10), self._view)

    async def _act(self, order: Order, deadline: float) -> Answer:
        async with self._its_turn(order, deadline):
            self.news.forget_sources()
            sent, known = self._send(order), len(self.news.downloads)
        with self._awaiting(sent):
            if not await self.news.until(lambda: sent.answer, deadline):
                return self._goes_on(order)
            await self._for_a_moment([*self.news.downloads.values()][known:], deadline)
        return self._received(sent)

    async def _for_a_moment(self, files: list[Download], deadline: float) -> None:
        until = min(deadline, time.monotonic() + _FILE_SECONDS)
        await self.news.until(lambda: not any(each.going for each in files), until)

    @contextlib.asynccontextmanager
    async def _its_turn(self, order: Order, deadline: float) -> AsyncIterator[None]:
        deadline = min(deadline, order.by)
        try:
            async with asyncio.timeout(deadline - time.monotonic()) as limit, self._turn:
                limit.reschedule(None)
                if not await self.news.until(lambda: self._sent is None or self.ended, deadline):
                    raise TimeoutError
                if self.ended or self._closing:
                    raise self._gone()
                yield
        except TimeoutError:
            if self._sent and time.monotonic() > self._sent.order.by + _SILENCE:
                self.ended = "the process that has the browser does not answer"
                self._channel.close()
                raise self._gone() from None
            earlier = self._sent.order.words if self._sent else "an earlier call"
            raise TimedOut(
                f"{order.action} was not carried out, and will not be: the tab was busy with "
                f"{earlier} for all of {self._jobs.wait:g} s. You can call it again."
            ) from None

    def _send(self, order: Order, *, matters: bool = True) -> _Sent:
        self._sent = _Sent(order, matters=matters)
        self._channel.send(order._asdict())
        return self._sent

    @contextlib.contextmanager
    def _awaiting(self, sent: _Sent) -> Iterator[None]:
        try:
            yield
        except asyncio.CancelledError:
            self._tell_later(sent)
            raise
        finally:
            sent.abandoned = sent.answer is None

    def _received(self, sent: _Sent) -> Answer:
        assert sent.answer
        if "error" in sent.answer:
            raise LeasewrightError(sent.answer["error"])
        self._view = sent.answer.pop("view", self._view)
        return sent.answer

    def _tell_later(self, sent: _Sent) -> None:
        # A download that was begun is among the news already.
        if sent.answer and sent.matters and "number" not in sent.answer:
            outcome = {"error": sent.answer["error"]} if "error" in sent.answer else {"done": True}
            self.news.add("earlier", {"call": sent.order.words, **outcome})

    def _too_slow(self, order: Order) -> str:
        return f"{order.words} has not finished within {self._jobs.wait:g} s"

    def _goes_on(self, order: Order) -> Answer:
        note = (
            f"{self._too_slow(order)}, and goes on. Do not repeat it. Call snapshot, which waits "
            "for it and gives its outcome under `earlier`."
        )
        return {"state": IN_PROGRESS, "note": note}

    def _gone(self) -> NotFound:
        why = self.ended or "its agent closed it"
        return NotFound(f"Tab {self.id} was closed because {why}\nCall open_tab for a new one.")

    async def _read(self) -> None:
        with contextlib.suppress(Closed):
            while True:
                self._hear(await self._channel.receive())
                self.news.changed()
        self._channel.close()
        self._end(_LOST)
        while self.news.unanswered:
            words = f"{self.news.unanswered.pop(0)} had no answer when the tab ended. {_UNSURE}"
            self.news.add("events", words)
        for number, each in self.news.downloads.items():
            if not each.over and number not in self._copies:
                why = f"The tab ended before the download did. {self._how_to_fetch('any file')}"
                self.news.update(number, None, each.facts | {"state": "failed", "error": why})
        self.news.changed()

    def _hear(self, message: dict[str, Any]) -> None:
        match message:
            case {"answer": answer}:
                self._answer(answer)
            case {"ended": why}:
                self._end(why)
            case {"unanswered": requests}:
                self.news.unanswered = requests
            case {"dialog": line}:
                self.news.add("dialogs", line)
            case {"event": line}:
                self.news.add("events", line)
            case {"download": number, "source": source, "facts": facts}:
                if facts["state"] == "saved" and "path" not in facts:
                    self._copies[number] = asyncio.create_task(self._copy(number, facts))
                    facts = facts | {"state": IN_PROGRESS}
                self.news.update(number, source, facts)

    def _answer(self, answer: Answer) -> None:
        if sent := self._sent:
            self._sent, sent.answer = None, answer
            if sent.abandoned:
                self._tell_later(sent)

    def _end(self, why: str) -> None:
        self.ended = self.ended or why
        self._answer({"error": f"{self._gone()} {_UNSURE}"})

    async def _copy(self, number: int, facts: Answer) -> None:
        """The worker could not write to the folder, or there is none."""

        def copy() -> str:
            permissions, name = self._jobs.permissions, facts["name"]
            permissions.path(".")
            chunks = self._jobs.client.jobs.stream(self.id, name)
            return str(hand_over(permissions, self.id, name, chunks))

        try:
            more = {"path": await asyncio.to_thread(copy)}
        except LeasewrightError as error:
            more = {"note": f"{message_of(error)} {self._how_to_fetch('the file')}"}
        self.news.update(number, None, facts | more)

    def _how_to_fetch(self, what: str) -> str:
        return f"A person can get {what} that was kept with: leasewright job fetch {self.id}"
