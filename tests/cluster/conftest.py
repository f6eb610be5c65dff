import os
import shutil
import sys
import tempfile
from pathlib import Path

import dask
import pytest

from tests.cluster.tools import DEPLOY, ROOT, jobs, output, until


@pytest.fixture(scope="session")
def _slurm_conf():
    search = f"{os.environ['PATH']}:/usr/sbin"
    if missing := [name for name in ("slurmctld", "slurmd", "munged") if not shutil.which(name, path=search)]:
        reason = f"needs Slurm (apt-get install slurm-wlm munge): no {missing[0]}"
        (pytest.fail if os.environ.get("SWEEP_REQUIRE_SLURM") == "1" else pytest.skip)(reason)
    # Not under pytest's own temporary folder, which is too private for munged.
    with tempfile.TemporaryDirectory(prefix="slurm-") as folder:
        yield output(DEPLOY / "one-node-slurm.sh", "start", folder).strip().partition("=")[2]
        output(DEPLOY / "one-node-slurm.sh", "stop", folder)


@pytest.fixture
def slurm(_slurm_conf, monkeypatch, tmp_path):
    """The one-node Slurm, with an empty queue, the shipped configuration and a fresh working directory."""
    monkeypatch.setenv("SLURM_CONF", _slurm_conf)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("DASK_CONFIG", str(DEPLOY / "jobqueue.yaml"))
    monkeypatch.setenv("DASK_JOBQUEUE__SLURM__INTERFACE", "lo")
    monkeypatch.chdir(tmp_path)
    with dask.config.set({"jobqueue.slurm.interface": "lo"}):
        yield
    output("scancel", f"--user={os.getuid()}")
    until(lambda: not jobs("PENDING,RUNNING,COMPLETING"), "an empty queue")
