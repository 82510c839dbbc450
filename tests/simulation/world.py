"""A virtual clock, and processes whose event loops and threads take their steps by it.

Nothing here runs in parallel or waits. Every step is an entry in one queue that is ordered by
virtual time, so the seed alone decides what happens.
"""

import asyncio
import contextlib
import contextvars
import heapq
import itertools
import random

from greenlet import getcurrent, greenlet

# Every step takes time, so that code which waits for the clock to pass a value gets there.
STEP = 1e-5
_TRIES_TO_UNWIND = 100


class Killed(BaseException):
    """Unwinds the code of a dead process, which can no longer reach anything."""


class World:
    def __init__(self, seed):
        self.random = random.Random(f"world {seed}")
        self.now = 0.0
        self.steps = 0
        self.process = None
        """The one that is taking a step."""
        self.before_step = lambda process: None
        self.trace = []
        self.breaches = []
        self.serials = itertools.count()
        self._queue = []

    def note(self, who, what):
        self.trace.append(f"{self.now:9.3f}  {who:<9} {what}")

    def breach(self, kind, what):
        self.note("BREACH", f"{kind}: {what}")
        self.breaches.append((kind, what))

    def after(self, delay, action, *args):
        """Schedule what happens outside any process."""
        self.schedule(self.now + delay, None, lambda: action(*args))

    def schedule(self, when, process, step):
        heapq.heappush(self._queue, (when, next(self.serials), process, step))

    def run_for(self, seconds):
        end = self.now + seconds
        while self._queue and self._queue[0][0] <= end:
            when, _, process, step = heapq.heappop(self._queue)
            if process is None:
                self.now = max(self.now, when)
                step()
            elif process.alive and not step.cancelled():
                self.now = max(self.now, when) + STEP
                if not process.frozen:
                    self.before_step(process)
                if process.frozen:
                    process.postponed.append(step)
                elif process.alive:
                    self.steps += 1
                    process.take(step)
        self.now = max(self.now, end)


class Process:
    def __init__(self, world, name, on_error):
        """`on_error` gets an exception that escaped from a callback or a thread."""
        self.world = world
        self.name = name
        self.on_error = on_error
        self.alive = True
        self.frozen = False
        self.postponed = []
        self.loop = _Loop(self)
        self.tasks = {}
        self.threads = {}
        self.on_death = []

    def take(self, step):
        self.world.process = self
        try:
            if isinstance(step, _Wakeup):
                step.thread.switch()
            else:
                asyncio._set_running_loop(self.loop)
                step._run()
        finally:
            asyncio._set_running_loop(None)
            self.world.process = None

    def freeze(self, seconds):
        self.frozen = True
        self.world.after(seconds, self._thaw)

    def kill(self):
        """As SIGKILL does. Its own code may call this."""
        if self.alive:
            self.alive = False
            for action in self.on_death:
                action()
            self.world.after(0, self.unwind)

    def unwind(self):
        """End a dead process's code now, or the garbage collector would at some other time."""
        self.world.process = self
        asyncio._set_running_loop(self.loop)
        try:
            while self.tasks or self.threads:
                left = self.tasks or self.threads
                code = left.pop(next(iter(left)))
                # Or a variable that it sets on its way out would stay set for later tests.
                context = contextvars.Context()
                with contextlib.suppress(BaseException):
                    for _ in range(_TRIES_TO_UNWIND):
                        context.run(code.throw, Killed())
        finally:
            asyncio._set_running_loop(None)
            self.world.process = None
            self.loop.close()

    def _thaw(self):
        self.frozen = False
        self.world.note(self.name, "thaws")
        steps, self.postponed = self.postponed, []
        for step in steps:
            # Its threads and its event loop race.
            late = self.world.random.uniform(0, 20 * STEP) if isinstance(step, _Wakeup) else 0
            self.world.schedule(self.world.now + late, self, step)


class Thread(greenlet):
    """Stands in for `threading.Thread`. It gives way only where it sleeps."""

    def __init__(self, process, target, args=(), **_):
        super().__init__(parent=_main_greenlet())
        self.process = process
        self._work = lambda: target(*args)
        self._wakeup = None

    def start(self):
        self.process.threads[self] = self
        self.wake()

    def run(self):
        try:
            self._work()
        except Exception as error:
            self.process.on_error(error)
        finally:
            self.process.threads.pop(self, None)

    def sleep(self, seconds):
        if not self.process.alive:
            raise Killed
        if seconds is not None:
            self.wake(seconds)
        self.parent.switch()
        self._wakeup = None

    def wake(self, delay=0):
        world = self.process.world
        self._wakeup = _Wakeup(self)
        world.schedule(world.now + delay, self.process, self._wakeup)


class Event:
    """Stands in for `threading.Event`."""

    def __init__(self):
        self._is_set = False
        self._waiters = []

    def is_set(self):
        return self._is_set

    def set(self):
        self._is_set = True
        for thread in self._waiters:
            thread.wake()

    def wait(self, timeout=None):
        if not self._is_set:
            thread = current_thread()
            self._waiters.append(thread)
            thread.sleep(timeout)
            self._waiters.remove(thread)
        return self._is_set


def current_thread():
    """None on an event loop, and outside the processes."""
    thread = getcurrent()
    return thread if isinstance(thread, Thread) else None


def _main_greenlet():
    thread = current_thread()
    return thread.parent if thread else getcurrent()


class _Wakeup:
    def __init__(self, thread):
        self.thread = thread

    def cancelled(self):
        return self.thread._wakeup is not self


class _Task(asyncio.Task):
    """Its hash is not its address, so a set of tasks has one order in every run."""

    def __init__(self, coroutine, *, loop, **options):
        self._serial = next(loop.world.serials)
        super().__init__(coroutine, loop=loop, **options)

    def __hash__(self):
        return self._serial


class _Loop(asyncio.BaseEventLoop):
    def __init__(self, process):
        super().__init__()
        self.set_debug(False)
        self.process = process
        self.world = process.world

    def time(self):
        return self.world.now

    def call_soon(self, callback, *args, context=None):
        handle = asyncio.Handle(callback, args, self, context)
        self.world.schedule(self.world.now, self.process, handle)
        return handle

    call_soon_threadsafe = call_soon

    def call_at(self, when, callback, *args, context=None):
        handle = asyncio.TimerHandle(when, callback, args, self, context)
        self.world.schedule(max(when, self.world.now), self.process, handle)
        return handle

    def create_task(self, coroutine, **options):
        task = _Task(coroutine, loop=self, **options)
        self.process.tasks[task] = coroutine
        task.add_done_callback(self.process.tasks.pop, context=contextvars.Context())
        return task

    def run_in_executor(self, executor, function, *args):
        future = self.create_future()

        def deliver(outcome, value):
            if not future.done():
                outcome(value)

        def work():
            try:
                result = function(*args)
            except Killed:
                raise
            except BaseException as error:
                self.call_soon(deliver, future.set_exception, error)
            else:
                self.call_soon(deliver, future.set_result, result)

        Thread(self.process, work).start()
        return future

    def call_exception_handler(self, context):
        # Other reports come from the garbage collector, whose timing no seed decides.
        if "handle" in context and self.process.alive:
            self.process.on_error(context["exception"])
