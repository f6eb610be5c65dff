"""Keep a number of worker jobs alive, and tell a lost job from one that can never start."""

import itertools
import re
import time
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

from distributed import Scheduler, SchedulerPlugin, SpecCluster

from sweep.errors import SweepError
from sweep.progress import log

MAX_FAILURES = 3
STARTS_AT_ONCE = 32
MAX_POLL_SECONDS = 30.0
MAX_BACKOFF_SECONDS = 600.0
# Dask's routine notes, and the frames and glue of a traceback, which would bury its cause.
_NOISE = re.compile(r"\s|$|Traceback|The above exception|During handling|.* - distributed\.\S+ - INFO - ")


class State(NamedTuple):
    """What became of a job. One that is `taken` was ended from outside, through no fault of its own."""

    phase: Literal["queued", "running", "taken", "ended"]
    detail: str = ""


_QUEUED = State("queued")


@dataclass
class Job:
    """One attempt to fill a slot. Its workers are named `name`, or `name`-0, `name`-1 and so on."""

    slot: int
    name: str
    state: State = _QUEUED


class _Roll(SchedulerPlugin):
    """The jobs whose workers are connected, and those that ever were."""

    def __init__(self) -> None:
        self.present: dict[str, str] = {}
        self.seen: set[str] = set()

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self.present[worker] = str(scheduler.workers[worker].name).partition("-")[0]
        self.seen.add(self.present[worker])

    def remove_worker(self, scheduler: Scheduler, worker: str, **details: Any) -> None:
        self.present.pop(worker, None)


class Fleet(ABC):
    """`size` slots, each kept filled with a job of workers for a scheduler in this process."""

    def __init__(self, cluster: SpecCluster, size: int) -> None:
        self.size = size
        self.jobs: dict[int, Job] = {}
        self._roll = _Roll()
        cast(Scheduler, cluster.scheduler).add_plugin(self._roll)
        self._names = (f"job{number}" for number in itertools.count())
        self._present: set[str] = set()
        self._proven: set[str] = set()
        self._failures = 0  # jobs that died unconnected since the last one connected
        self._last_failure = ""
        self._changed = time.monotonic()
        self._next_poll = self._next_start = 0.0

    @abstractmethod
    def start(self, jobs: list[Job]) -> None:
        """Start these jobs."""

    @abstractmethod
    def poll(self, jobs: list[Job]) -> None:
        """Update the states of these jobs."""

    @abstractmethod
    def stop(self, jobs: list[Job]) -> None:
        """End these jobs, if they have not ended."""

    @abstractmethod
    def explain(self, job: Job) -> str:
        """One line on why a job ended before any of its workers connected."""

    def close(self) -> None:
        """End every job."""
        self.stop(list(self.jobs.values()))

    def tend(self) -> str:
        """Replace the jobs that have ended, and describe those that have yet to connect."""
        now = time.monotonic()
        if newcomers := self._roll.seen.copy() - self._proven:
            self._proven |= newcomers
            self._failures = 0
        present = set(self._roll.present.copy().values())
        if present != self._present:
            self._present, self._changed = present, now
        absent = [job for job in self.jobs.values() if job.name not in present]
        if absent and now >= self._next_poll:
            # Slurm's controller is shared: ask only about silent jobs, and less often as a wait goes on.
            self._next_poll = now + min(max((now - self._changed) / 10, 0.5), MAX_POLL_SECONDS)
            self.poll(absent)
            self._bury([job for job in absent if job.state.phase in ("taken", "ended")])
        hopeful = any(job.name in present or job.state.phase == "running" for job in self.jobs.values())
        if not hopeful and self._failures >= self._tolerance:
            raise SweepError(self._last_failure)
        if now >= self._next_start:
            self._fill()
        states = Counter(job.state for job in self.jobs.values() if job.name not in present)
        return "; ".join(
            f"{count} {'job' if count == 1 else 'jobs'} {state.phase} {state.detail}".strip()
            for state, count in states.most_common(3)
        )

    @property
    def _tolerance(self) -> int:
        """Failures that end the run: one bad node should not, but a retry costs a wait in the queue."""
        return MAX_FAILURES if self._proven else max(1, min(self.size, MAX_FAILURES))

    def _bury(self, jobs: list[Job]) -> None:
        if not jobs:
            return
        failed = [job for job in jobs if job.state.phase == "ended" and job.name not in self._roll.seen]
        self._changed = time.monotonic()
        if failed:
            self._last_failure = self.explain(failed[-1])
            self._failures += len(failed)
            self._next_start = self._changed + min(2.0 ** min(self._failures + 1, 10), MAX_BACKOFF_SECONDS)
            if self._proven or self._failures < self._tolerance:
                log.warning(f"Will try again: {self._last_failure}")
        else:
            count = f"{len(jobs)} worker jobs" if len(jobs) > 1 else "a worker job"
            log.info(f"Replacing {count} ({jobs[-1].state.detail}).")
        self.stop(jobs)
        for job in jobs:
            del self.jobs[job.slot]

    def _fill(self) -> None:
        empty = [slot for slot in range(self.size) if slot not in self.jobs][:STARTS_AT_ONCE]
        if jobs := [Job(slot, next(self._names)) for slot in empty]:
            self.jobs |= {job.slot: job for job in jobs}
            self.start(jobs)


def last_words(log_file: Path) -> str:
    """The end of a job's log, as one line."""
    try:
        lines = log_file.read_text(encoding="utf-8", errors="replace").splitlines()
    except OSError:
        return f"it wrote no log; can its node write to {log_file.parent}?"
    causes = list(dict.fromkeys(line for line in lines if not _NOISE.match(line)))
    ending = " | ".join(line[:300] for line in causes[-3:])
    return f"{log_file} ends: {ending}" if causes else f"{log_file} names no cause"
