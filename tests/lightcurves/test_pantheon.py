"""The Pantheon+ tutorial's commands, against the published fits.

Uses releases/pantheonplus_photometry/ and data/real/pantheonplus/Pantheon+SH0ES.dat.gz.
"""

import re
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from sweep.cli import app
from sweep.lightcurves import templates
from sweep.lightcurves.models import load_source

PAGE = Path(__file__).parents[2] / "docs/tutorial-pantheon.md"
NEARBY = {"mB": (0.003, 0.004), "x1": (0.01, 0.03), "c": (0.004, 0.004)}
DISTANT = {"mB": (0.007, 0.010), "x1": (0.02, 0.10), "c": (0.007, 0.012)}
#: Folders, their published IDSURVEY values, and the largest median and scatter of the differences.
SAMPLES = [
    (["ASASSN"], [18], NEARBY),
    (["CSPDR3_anthony", "CSP_data2"], [5], NEARBY),
    (["CfA3_DJ20"], [63, 64], NEARBY),
    (["PS1_LOWZ_COMBINED_TEXT_DS17"], [61, 62, 65, 66], NEARBY),
    (["PS1s_LOWZ_JRK07_NOCFA_DS15"], [50], NEARBY),
    (["KAIT_DS15"], [57], NEARBY),
    (["SWIFT"], [56], NEARBY),
    (["Pantheon_PS1MD"], [15], NEARBY),
    (["DES3YR_DES_COMBINED_TEXT"], [10], DISTANT),
    (["JLA2014_SNLS_DS17"], [4], DISTANT),
    (["PS1_HST_COMBINED_TEXT_DS17"], [100, 101, 106], DISTANT),
]


def read(path):
    return pd.read_csv(path, sep=r"\s+", comment="#", dtype={"CID": str})


@pytest.fixture(scope="module")
def compared(shared, tmp_path_factory):
    """For each sample, the published rows beside ours, whose columns end in _ours."""
    folder, release = tmp_path_factory.mktemp("pantheon"), shared / "releases/pantheonplus_photometry"
    with tarfile.open(release / "photometry.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    for name in ("kcor", "overrides", "SALT2.B21"):
        (folder / name).symlink_to(release / name)
    # The shell expands the commands. They then run in this process, which loads Python and the model once.
    script = (
        'sweep() { printf "%s\\t" "$@"; echo; }\n' + re.search(r"```sh\n(.*?)```", PAGE.read_text(), re.S)[1]
    )
    commands = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True).stdout
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(templates, "load_source", {"SALT2.B21": load_source("SALT2.B21")}.__getitem__)
        for command in commands.splitlines():
            CliRunner().invoke(app, command.split("\t")[:-1], catch_exceptions=False)
    assert {path.stem for path in folder.glob("fits/*.fitres")} == {
        p.name for p in folder.glob("photometry/*")
    }
    published = read(shared / "data/real/pantheonplus/Pantheon+SH0ES.dat.gz")
    return {
        names[0]: published[published["IDSURVEY"].isin(numbers)].merge(
            pd.concat(read(folder / f"fits/{name}.fitres") for name in names).drop_duplicates("CID"),
            how="left",
            on="CID",
            suffixes=("", "_ours"),
        )
        for names, numbers, _ in SAMPLES
    }


@pytest.mark.parametrize(("name", "limits"), [(names[0], limits) for names, _, limits in SAMPLES])
def test_each_sample_agrees(compared, name, limits):
    both = compared[name]
    for column, (median, scatter) in limits.items():
        differences = (both[f"{column}_ours"] - both[column]).dropna()
        assert abs(differences.median()) <= median
        assert 1.4826 * (differences - differences.median()).abs().median() <= scatter


def test_nearly_all_are_fitted_and_agree(compared):
    both = pd.concat(compared.values())
    assert len(both) == 1153
    assert both["mB_ours"].notna().mean() >= 0.99
    close = [
        (both[f"{name}_ours"] - both[name]).abs() < limit
        for name, limit in (("mB", 0.02), ("x1", 0.2), ("c", 0.02))
    ]
    assert np.all(close, axis=0).mean() >= 0.9


def test_overrides_give_the_published_redshifts_and_hosts(compared):
    both = pd.concat(compared.values()).dropna(subset="mB_ours")
    for name, limit in (
        ("zHD", 1e-5),
        ("zHEL", 1e-5),
        ("zHDERR", 2e-5),
        ("VPEC", 0.01),
        ("HOST_LOGMASS", 1e-3),
    ):
        assert ((both[f"{name}_ours"] - both[name]).abs() < limit).mean() > 0.98, name


def test_errors_include_that_of_the_dust(compared):
    dusty = compared["CfA3_DJ20"].query("MWEBV > 0.07")
    assert (dusty["mBERR_ours"] / dusty["mBERR"]).median() == pytest.approx(1, abs=0.05)
