"""`sweep simulate --slurm` and `sweep fit --slurm` on a real one-node Slurm."""

import pandas as pd
import pytest

from tests.cluster import tools
from tests.lightcurves import analytic
from tests.lightcurves.surveys import visits

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("slurm")]

SPEC = """
[cadence]
table = "visits.csv"

[populations.Ia]
source = "model"
count = 4000
z_range = [0.05, 0.6]

[populations.red]
source = "model"
count = 200
z_range = [0.05, 0.3]
c = 0.3
"""


def submitted():
    """The ids of the jobs that Slurm remembers, finished or not."""
    return set(tools.jobs("all"))


def test_simulating_and_fitting_on_slurm_equal_a_local_run(cli, tmp_path):
    analytic.write_model(tmp_path / "model")
    visits().to_csv(tmp_path / "visits.csv", index=False)
    (tmp_path / "survey.toml").write_text(SPEC)
    places = {"here": ("--workers", 1), "slurm": ("--slurm", "--jobs", 2, "--cores", 1)}
    for out, flags in places.items():
        inputs = f"{out}/photometry.parquet", "--metadata", f"{out}/metadata.parquet", "--model", "model"
        for command in (
            ("simulate", "survey.toml", "--out", out),
            ("fit", *inputs, "--out", f"{out}/pool.parquet"),
        ):
            before = submitted()
            done = cli(*command, *flags)
            assert done.returncode == 0, done.stderr
            assert bool(submitted() - before) == (out == "slurm")
            assert not tools.jobs()

    for name in ("photometry", "metadata", "pool"):
        here, there = (pd.read_parquet(tmp_path / out / f"{name}.parquet") for out in places)
        assert len(here) > 3000
        pd.testing.assert_frame_equal(there, here, check_exact=True)
    here, there = (pd.read_csv(tmp_path / out / "pool.failures.csv") for out in places)
    assert len(here) > 50
    pd.testing.assert_frame_equal(there, here, check_exact=True)
