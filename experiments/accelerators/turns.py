"""Jobs that prepare side by side, each in a process of its own, and are then timed one at a time.

Compiling takes far longer than timing. So all jobs start at once, and each says when it needs the machine to itself.
Turns begin once all have prepared, or at a deadline. During a turn, the jobs that are still busy are suspended.
"""

import contextlib
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NamedTuple

_READY = "ready"
_DONE = "done"
_LAST_LINES = 12


class Channel:
    """A job's end of its connection to the process that runs all jobs."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def report(self, result: tuple[object, ...]) -> None:
        """Hand a result over at once."""
        self._pipe.send(result)

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        """Wait for a turn, during which no other job runs."""
        self._pipe.send(_READY)
        self._pipe.recv()
        try:
            yield
        finally:
            self._pipe.send(_DONE)


Job = Callable[[Channel], None]


class Failure(NamedTuple):
    """A job that did not come to its end."""

    job: str
    reason: str
    last_words: str = ""
    """The end of its standard error."""


class Deadlines(NamedTuple):
    """Two readings of `time.monotonic`, and a duration."""

    turns_begin: float
    end: float
    seconds_a_turn: float


@dataclass
class _Worker:
    """A job's process. It leads a group of its own, so that signals also reach the compilers that it starts."""

    name: str
    process: BaseProcess
    pipe: Connection
    log: Path
    waiting: bool = False
    prepared: bool = False
    """Whether it has asked for a turn, now or earlier."""

    def signal(self, number: int) -> None:
        assert self.process.pid
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def end(self) -> None:
        self.signal(signal.SIGKILL)
        self.process.kill()  # it may not have made its group yet
        self.process.join()

    def failure(self, reason: str) -> Failure:
        return Failure(self.name, reason, "\n".join(self.log.read_text(errors="replace").splitlines()[-_LAST_LINES:]))


class Turns:
    """Runs jobs, at most `at_once` side by side, and gives them their turns in the order in which they are listed."""

    def __init__(self, jobs: Mapping[str, Job], at_once: int, deadlines: Deadlines, logs: Path) -> None:
        """Each job's standard error goes to a file in the folder `logs`."""
        self._logs = logs
        self._unstarted = list(jobs.items())
        self._at_once = at_once
        self._deadlines = deadlines
        self._workers: list[_Worker] = []
        self._began = time.monotonic()

    def results(self) -> Iterator[tuple[object, ...]]:
        """Yield what the jobs report as it comes, and a `Failure` for each that fails or runs out of time."""
        try:
            while (self._workers or self._unstarted) and time.monotonic() < self._deadlines.end:
                while self._unstarted and len(self._workers) < self._at_once:
                    self._workers.append(_start(*self._unstarted.pop(0), self._logs))
                waiting = [worker for worker in self._workers if worker.waiting]
                all_prepared = all(worker.prepared for worker in self._workers)
                if waiting and (all_prepared or time.monotonic() > self._deadlines.turns_begin):
                    yield from self._turn(waiting[0])
                else:
                    yield from self._listen(self._workers)
            yield from (worker.failure("the time was up") for worker in self._workers)
            yield from (Failure(name, "the time was up before it began") for name, _ in self._unstarted)
        finally:
            for worker in self._workers:
                worker.end()

    def _turn(self, worker: _Worker) -> Iterator[tuple[object, ...]]:
        others = [other for other in self._workers if other is not worker]
        for other in others:
            other.signal(signal.SIGSTOP)
        with contextlib.suppress(BrokenPipeError):  # listening will tell of its death
            worker.pipe.send(None)
        end = min(self._deadlines.end, time.monotonic() + self._deadlines.seconds_a_turn)
        while worker.waiting and time.monotonic() < end:
            yield from self._listen([worker])
        if worker.waiting:
            self._remove(worker)
            yield worker.failure("its turn took too long")
        for other in others:
            other.signal(signal.SIGCONT)

    def _listen(self, workers: list[_Worker]) -> Iterator[tuple[object, ...]]:
        """Take what these workers have to say within a moment."""
        readable = wait([worker.pipe for worker in workers], timeout=0.2)
        for worker in [worker for worker in workers if worker.pipe in readable]:
            try:
                message = worker.pipe.recv()
            except (EOFError, ConnectionError):
                worker.process.join(5)
                self._remove(worker)
                if status := worker.process.exitcode:
                    yield worker.failure(f"exit status {status}")
                continue
            if isinstance(message, tuple):
                yield message
                continue
            worker.waiting = message == _READY
            if worker.waiting:
                worker.prepared = True
                print(f"{worker.name} is ready after {time.monotonic() - self._began:.0f} s.", file=sys.stderr)

    def _remove(self, worker: _Worker) -> None:
        worker.end()
        worker.waiting = False
        self._workers.remove(worker)


def _start(name: str, job: Job, logs: Path) -> _Worker:
    log = logs / f"{name}.log"
    log.write_bytes(b"")
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_work, args=(job, theirs, log), name=name)
    process.start()
    theirs.close()
    return _Worker(name, process, ours, log)


def _work(job: Job, pipe: Connection, log: Path) -> None:
    os.setsid()
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), sys.stderr.fileno())
    job(Channel(pipe))
    sys.stdout.flush()
    os._exit(0)  # a framework's own shutdown takes seconds
