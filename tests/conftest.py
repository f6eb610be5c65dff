import compileall
import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import sweep

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_sessionstart():
    """Hundreds of commands would each compile the package where Python is told to write no bytecode."""
    compileall.compile_dir(Path(sweep.__file__).parent, quiet=2)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """In a parallel run one process takes a whole file, for its fixtures, and all that need a Slurm."""
    for item in items if config.pluginmanager.has_plugin("xdist") else ():
        group = (
            "cluster" if item.path.parent.name == "cluster" else f"{item.path.parent.name}.{item.path.stem}"
        )
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Where the real data are required, a test that needs them may not skip for any reason."""
    report = yield
    if report.skipped and os.environ.get("SWEEP_REQUIRE_SHARED") == "1" and "shared" in item.fixturenames:
        report.outcome, report.longrepr = (
            "failed",
            f"skipped although ../shared is there: {report.longrepr[-1]}",
        )
    return report


@pytest.fixture(scope="session")
def shared():
    """The folder of real tables and reference values, which is not part of the repository."""
    if not (SHARED / "reference").is_dir():
        pytest.skip("needs the real tables and reference values in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def cli():
    """Run the `sweep` command as a user would."""

    def run(*args, cwd=None, env=None):
        command = [sys.executable, "-m", "sweep", *map(str, args)]
        return subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True)

    return run


@pytest.fixture(scope="session")
def client():
    """A small Dask cluster in this process, which spares each test the start of its own."""
    from distributed import Client

    with Client(
        processes=False,
        n_workers=1,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        set_as_default=False,
    ) as client:
        yield client


@pytest.fixture(scope="session")
def run(client, tmp_path_factory):
    """Sweep into a new cube, and return it loaded, with its path."""
    folder, numbers = tmp_path_factory.mktemp("cubes"), itertools.count()

    def run(spec):
        path = folder / f"{next(numbers)}.zarr"
        return sweep.run(spec, path, client).compute(scheduler="synchronous"), path

    return run
