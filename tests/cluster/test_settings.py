"""Flags, the spec and Dask's configuration, on their way into a job script."""

import shlex

import dask
import pytest
import typer
import yaml
from hypothesis import given
from hypothesis import strategies as st

from sweep.cli.cluster_options import with_cluster_options
from sweep.engine.cluster import job_script
from sweep.engine.network import scheduler_options
from sweep.errors import SweepError
from sweep.spec import Cluster, Spec
from tests.cluster.tools import DEPLOY


def flags(*arguments):
    app, seen = typer.Typer(), []

    @app.command()
    @with_cluster_options
    def command(cluster: dict):
        seen.append(cluster)

    app(arguments, standalone_mode=False)
    return seen[0]


def script(config=None, **settings):
    with dask.config.set({f"jobqueue.slurm.{key}": value for key, value in (config or {}).items()}):
        return job_script(Cluster(slurm=True, **settings))


def test_every_setting_has_a_flag():
    given = flags(
        *shlex.split("--slurm --jobs 2 --cores 3 --memory 4GB --walltime 5 --partition p --account a"),
        *shlex.split("--interface ib0 --scheduler-interface lo --directive=--qos=q --directive=--nice"),
    )
    assert given.keys() == Cluster.model_fields.keys()
    assert Cluster(**given).directives == ("--qos=q", "--nice")


def test_a_flag_overrides_the_place_in_the_spec():
    cluster = Spec.read(DEPLOY / "wfd-100k.toml").cluster
    assert cluster.replace(**flags()).slurm
    assert not cluster.replace(**flags("--workers", "2")).slurm
    with pytest.raises(SweepError, match="choose one"):
        cluster.replace(**flags("--workers", "2", "--slurm"))


def test_settings_override_the_configuration_which_fills_the_rest():
    config = yaml.safe_load((DEPLOY / "jobqueue.yaml").read_text())["jobqueue"]["slurm"] | {
        "queue": "theirs",
        "account": "project",
        "job-cpu": 64,
        "processes": 2,
        "job-extra-directives": ["--qos=normal"],
        "job-script-prologue": ["module load python"],
        "worker-extra-args": ["--resources", "licence=1"],
        "local-directory": "$TMPDIR",
    }
    text = script(config, partition="mine", cores=8, directives=["--nice=5"])
    directives = {line.removeprefix("#SBATCH ") for line in text.splitlines()}
    assert {"-p mine", "-A project", "--cpus-per-task=8", "-t 01:00:00", "--mem=5723M"} <= directives
    assert {"--qos=normal", "--nice=5", "module load python"} <= directives
    for expected in "--nthreads 4", "--nworkers 2", "--resources licence=1", "--local-directory $TMPDIR":
        assert expected in text


@pytest.mark.parametrize(
    ("memory", "mebibytes"), [("4000", 4000), ("2G", 2048), ("2 GiB", 2048), ("1gb", 954)]
)
def test_memory_in_either_notation(memory, mebibytes):
    assert f"#SBATCH --mem={mebibytes}M\n" in script(memory=memory)


def test_memory_per_cpu_replaces_memory_per_job():
    assert "--mem=" not in script(directives=["--mem-per-cpu=2G"])


@pytest.mark.parametrize(
    ("walltime", "seconds"),
    [
        ("90", 5400),
        ("10:00", 600),
        ("2:00:00", 7200),
        ("1-2", 93600),
        ("1-0:30", 88200),
        ("1-00:10:00", 87000),
    ],
)
def test_workers_leave_two_minutes_before_the_walltime(walltime, seconds):
    assert f"--lifetime {seconds - 120}s --lifetime-stagger 30s" in script(walltime=walltime)


@pytest.mark.parametrize(
    "settings",
    [
        {"walltime": "1 hour"},
        {"memory": "lots"},
        {"memory": "16"},
        {"account": "a\ntouch b"},
        {"directives": ["--nice\ntouch b"]},
        {"partition": ""},
        {"jobs": 0},
    ],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(SweepError, match=f"^{next(iter(settings))}: "):
        script(**settings)


@given(st.text("a $`'\"\\;#%()&", min_size=1).filter(str.strip))
def test_text_reaches_the_worker_as_one_word(text):
    command = script(interface=text, scheduler_interface="lo").splitlines()[-1]
    assert f"--interface {shlex.quote(text)} " in command


def test_a_preview_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "tls://" in script({"log-directory": "logs"})
    assert not list(tmp_path.iterdir())


def test_a_configured_dashboard_stays_on_loopback():
    configured = {"dashboard_address": ":8790", "protocol": "tcp://", "interface": "lo"}
    with dask.config.set({"jobqueue.slurm.scheduler-options": configured}):
        options = scheduler_options(Cluster(slurm=True, interface="ib0"))
    assert (options["dashboard_address"], options["protocol"]) == ("127.0.0.1:8790", "tls://")
    assert options["host"] == "127.0.0.1"
