"""The tables of a cube with several analyses."""

import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

from sweep import SweepError, hubble_diagram, metrics
from sweep.kernels.result import RESULTS
from tests.metrics.cubes import small_sweep

ANALYSES = {"paper": {}, "clipped": {}, "again": {}}
TABLES = [
    metrics.cases,
    metrics.budgets,
    metrics.proxy_quality,
    metrics.class_differences,
    metrics.convergence,
]


@pytest.fixture(scope="module")
def cube(tmp_path_factory, client):
    return small_sweep(tmp_path_factory.mktemp("analyses") / "c.zarr", client, analyses=ANALYSES, trials=20)


@pytest.fixture(scope="module")
def reduction(cube):
    return metrics.Reduction(cube)


def test_each_analysis_has_the_tables_of_a_cube_of_its_own(cube, reduction, tmp_path, client):
    alone = small_sweep(tmp_path / "c.zarr", client, analysis={"preset": "clipped"}, trials=20)
    for same in map(metrics.Reduction, (alone, cube.sel(analysis="clipped"), cube.sel(analysis=["clipped"]))):
        assert metrics.analysis_differences(same).empty
        for table in TABLES:
            expected = table(reduction).query("analysis == 'clipped'").reset_index(drop=True)
            pd.testing.assert_frame_equal(table(same), expected)


def test_a_selection_that_loses_the_name_is_refused(cube):
    with pytest.raises(SweepError, match="without drop=True"):
        metrics.cases(cube.sel(analysis="clipped", drop=True))


@pytest.mark.parametrize("chosen", [{"analysis": "clipped"}, {"contaminant": "II"}, {"trial": 3}])
def test_so_is_one_from_plain_xarray(cube, chosen):
    root = xr.open_zarr(cube.encoding["source"])
    with pytest.raises(SweepError, match=f"dropped {next(iter(chosen))}; select without drop=True"):
        metrics.delta_w(root.sel(chosen, drop=True))
    np.testing.assert_allclose(metrics.delta_w(root.sel(chosen)), root["delta_w"].sel(chosen), atol=1e-12)


def test_a_cube_that_was_replaced_lends_no_draws_to_the_one_in_memory(tmp_path, client):
    loaded = small_sweep(tmp_path / "c.zarr", client, trials=2).load()
    shutil.rmtree(tmp_path / "c.zarr")
    small_sweep(tmp_path / "c.zarr", client, trials=2, seed=7)
    for use in metrics.cases, hubble_diagram:
        with pytest.raises(SweepError, match="holds another cube than when it was opened"):
            use(loaded)


def test_cases_has_the_mean_of_every_result(cube, reduction):
    table = metrics.cases(reduction)
    assert table["analysis"].unique().tolist() == list(ANALYSES)
    row = table.query("analysis == 'clipped' and contaminant == 'II' and rate == 0.06").iloc[0]
    cells = cube.to_dataset().sel(analysis="clipped", contaminant="II", rate=0.06)
    for name in RESULTS.keys() & cells.data_vars.keys():
        assert row[name] == pytest.approx(cells[name].values.mean())


def test_a_result_of_some_analyses_does_not_replace_a_column(cube, reduction):
    cube = cube.copy()
    for node in cube, cube["baselines"]:
        node["shift_sigma"] = abs(node["delta_w"]).where(node["analysis"] == "clipped")
    table = metrics.Reduction(cube).spread
    assert table["shift_sigma"].equals(reduction.means["shift_sigma"])
    assert table["shift_sigma_mean"].notna().equals(table["analysis"] == "clipped")


def test_differences_between_analyses_are_paired(cube, reduction):
    pairs = metrics.analysis_differences(reduction)
    assert len(pairs) == 9 * 3
    shifts = cube["delta_w"].squeeze().compute()
    for row in pairs.itertuples():
        first, second = shifts.sel(
            analysis=[row.first, row.second], contaminant=row.contaminant, rate=row.rate
        )
        gaps = (first - second).values
        assert (row.difference, row.mc_error) == pytest.approx((gaps.mean(), stats.sem(gaps)))
    same = pairs.query("first == 'paper' and second == 'again'")
    np.testing.assert_array_equal(same[["pool_error", "low", "high", "differ"]].astype(float), 0)
    assert pairs.query("contaminant == 'II' and rate == 0.06 and second == 'clipped'")["differ"].item()
