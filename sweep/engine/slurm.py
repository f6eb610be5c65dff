"""Workers submitted as Slurm jobs, through dask-jobqueue.

Dask's own adaptive scaling is not used: it does not see a job that dies before it connects.
"""

import math
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import dask
from dask_jobqueue import SLURMCluster
from distributed import Client

from sweep.engine import network
from sweep.engine.fleet import Fleet, Job, State, last_words
from sweep.engine.jobscript import WorkerJob, job_options, job_shape, log_folder
from sweep.engine.workers import Workers
from sweep.errors import SweepError
from sweep.progress import log
from sweep.spec import Cluster

_TAKEN = {"CANCELLED", "PREEMPTED", "NODE_FAIL", "BOOT_FAIL", "REVOKED"}
_ENDED = {"COMPLETED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY", "DEADLINE", "SPECIAL_EXIT"}
# Slurm accepts a job that is over one of these limits, and then holds it for ever.
_NEVER_STARTS = ("PartitionTimeLimit", "PerJobLimit")


@contextmanager
def on_slurm(cluster: Cluster, tasks: int | None) -> Iterator[Workers]:
    """Workers in Slurm jobs, which are replaced as they end and cancelled on the way out."""
    if not shutil.which("sbatch"):
        raise SweepError("--slurm needs Slurm's sbatch command, which is not on this machine's PATH")
    cores, _ = job_shape(cluster)
    jobs = cluster.jobs or 1
    jobs = jobs if tasks is None else max(1, min(jobs, math.ceil(tasks / cores)))
    with ExitStack() as stack:
        # Lost jobs are the fleet's to replace.
        stack.enter_context(dask.config.set({"distributed.deploy.lost-worker-timeout": "1000d"}))
        folder = stack.enter_context(network.shared_folder())
        log_folder(folder).mkdir(parents=True, exist_ok=True)
        slurm = _Cluster(
            security=stack.enter_context(network.throwaway_keys(folder)),
            scheduler_options=network.scheduler_options(cluster),
            silence_logs=False,
            **job_options(cluster, folder),
        )
        stack.enter_context(slurm)
        client = stack.enter_context(Client(slurm, set_as_default=False))
        fleet = stack.enter_context(closing(_Jobs(slurm, jobs, log_folder(folder))))
        log.info(f"Submitting to Slurm: {jobs} x {cores} cores. Job logs go to {log_folder(folder)}.")
        fleet.tend()
        yield Workers(client, jobs * cores, fleet.tend)


def preview(cluster: Cluster) -> str:
    """The script that `on_slurm` would submit, with placeholders for what is made at the start."""
    options = job_options(cluster, network.shared_root() / "sweep-jobs-XXXXXXXX")
    return WorkerJob("tls://SCHEDULER:PORT", name="job0", protocol="tls://", **options).job_script()


class _Cluster(SLURMCluster):
    job_cls = WorkerJob

    def _get_worker_security(self, security: object) -> None:
        """The jobs' flags already name their keys, so no second copy is written."""

    async def submit(self, names: list[str]) -> None:
        self.worker_spec.update(dict.fromkeys(names, self.new_spec))
        await self


class _Jobs(Fleet):
    def __init__(self, slurm: _Cluster, size: int, logs: Path) -> None:
        super().__init__(slurm, size)
        self._slurm = slurm
        self._logs = logs

    def start(self, jobs: list[Job]) -> None:
        self._slurm.sync(self._slurm.submit, [job.name for job in jobs])

    def poll(self, jobs: list[Job]) -> None:
        try:
            listing = _ask("squeue", f"--user={os.getuid()}", "--all", "--states=all", "-h", "-o", "%i %T %r")
        except SweepError as error:  # a busy controller is no reason to give up on the jobs
            for job in jobs:
                job.state = State("queued", f"at the last answer; {error}")
            return
        rows = {number: rest for number, *rest in (line.split(" ", 2) for line in listing.splitlines())}
        for job in jobs:
            job.state = _state(*rows.get(self._slurm.workers[job.name].job_id, ("COMPLETED", "")))

    def stop(self, jobs: list[Job]) -> None:
        # An interrupt may have come between a job's submission and its record; closing the cluster
        # cancels those.
        submitted = [self._slurm.workers[job.name] for job in jobs if job.name in self._slurm.workers]
        if numbers := [each.job_id for each in submitted if each.job_id]:
            try:
                _ask("scancel", "--quiet", *numbers)
            except SweepError as error:
                log.warning(f"Jobs {' '.join(numbers)} may still be in the queue: {error}")
        for each in submitted:
            each.job_id = None  # or dask-jobqueue would call scancel again for each
        self._slurm.sync(self._slurm.scale_down, [job.name for job in jobs])

    def explain(self, job: Job) -> str:
        submitted = self._slurm.workers[job.name]
        if submitted.refusal:
            return f"Slurm refused the job: {submitted.refusal}"
        if job.state.detail.endswith(_NEVER_STARTS):
            return f"Slurm will never start job {submitted.job_id}: {job.state.detail}; ask for less"
        words = last_words(self._logs / f"sweep-{submitted.job_id}.log")
        if "//127." in self._slurm.scheduler_address and "imed out" in words:
            words += " (the scheduler is on loopback: name a network with --scheduler-interface)"
        return f"Slurm job {submitted.job_id} ended ({job.state.detail}) before it connected; {words}"


def _state(state: str, reason: str) -> State:
    if state in _TAKEN:
        return State("taken", state)
    if state in _ENDED:
        return State("ended", state)
    if state == "PENDING" and reason.endswith(_NEVER_STARTS):
        return State("ended", reason)
    if state == "RUNNING":
        return State("running", "but not yet connected")
    return State("queued", f"in Slurm ({reason if state == 'PENDING' and reason != 'None' else state})")


def _ask(*command: str) -> str:
    # A user's SQUEUE_PARTITION or SCANCEL_INTERACTIVE would hide jobs, or wait for an answer.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=60, process_group=0
        )
    except subprocess.TimeoutExpired:
        raise SweepError(f"{command[0]} gave no answer in a minute") from None
    if done.returncode:
        raise SweepError(" ".join(done.stderr.split()) or f"{command[0]} failed")
    return done.stdout
