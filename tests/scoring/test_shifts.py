"""Tables without true classes."""

import numpy as np
import pandas as pd
import pytest

import sweep
from sweep.experiments.population import bootstrap
from sweep.scoring.probabilities import design_of
from sweep.scoring.ranking import leaderboard
from sweep.scoring.shifts import differences, shifts


@pytest.fixture(scope="module")
def observed(pool, probabilities):
    """Distances with two classifiers, after an anchor that neither scores."""
    diagram = sweep.constrain(pool, anchor="builtin", alpha=0.14, beta=3.1).objects
    scores = np.r_[np.full(147, -9), probabilities]
    return diagram[["id", "z", "mu", "mu_err"]].assign(
        PROB_A=scores, PROB_B=np.where(scores < 0, -9, scores**3)
    )


def w_of(table, column, threshold):
    return sweep.constrain(table[(table[column] < 0) | (table[column] >= threshold)]).w_mean


def test_shifts_are_those_of_refits_with_the_anchor_kept(score, observed):
    cube = score(observed, anchor=None)
    moves, w = shifts(cube), {(c, t): w_of(observed, c, t) for c in ("PROB_A", "PROB_B") for t in (0.5, 0.9)}
    for (name, threshold), expected in w.items():
        case = moves.sel(classifier=name, threshold=threshold)
        assert float(case["w_mean"]) == pytest.approx(expected, abs=1e-9)
        assert float(case["threshold_shift"]) == pytest.approx(expected - w[name, 0.5], abs=1e-9)
    assert differences(cube, 0.9)["difference"].item() == pytest.approx(w["PROB_A", 0.9] - w["PROB_B", 0.9])
    assert "tp" not in cube
    with pytest.raises(sweep.SweepError, match="cannot be ranked"):
        leaderboard(cube)


def test_errors_are_the_scatter_of_refits_of_resampled_tables(score, observed):
    cube = score(observed, anchor=None, trials=6)
    design = design_of(cube)
    table = observed.set_index("id").loc[cube["pools/pool"]["id"].to_numpy()].reset_index()
    drawn, ends, _ = bootstrap(design["anchor_size"], len(table), design["seed"], range(6))
    resamples = [table.iloc[rows] for rows in np.split(drawn, ends[1:-1])]
    gaps = [w_of(each, "PROB_A", 0.9) - w_of(each, "PROB_B", 0.9) for each in resamples]
    assert differences(cube, 0.9)["error"].item() == pytest.approx(np.std(gaps, ddof=1), rel=1e-6)


def test_resamples_give_the_textbook_error_of_a_sum():
    values = np.random.default_rng(0).normal(np.repeat([5, 0], [20, 80]))
    drawn, ends, _ = bootstrap(20, 100, 0, range(4000))
    sums = np.add.reduceat(values[drawn], ends[:-1])
    assert sums.std() == pytest.approx(np.sqrt(20 * values[:20].var() + 80 * values[20:].var()), rel=0.04)


def test_distant_objects_without_a_score_are_left_out(score, observed):
    gaps = (observed.index % 4 == 0) & (observed["z"] > 0.3)
    cube = score(observed.assign(PROB_B=observed["PROB_B"].mask(gaps, -888)), anchor=None)
    w = shifts(cube)["w_mean"].sel(classifier="PROB_A", threshold=0.5)
    assert float(w) == pytest.approx(w_of(observed[~gaps], "PROB_A", 0.5), abs=1e-9)


def test_des(score, shared):
    folder = shared / "data/real/des5yr"
    cube = score(folder / "DES-Dovekie_Metadata.csv.gz", anchor=None)
    selected = shifts(cube)["selected"].sel(threshold=0.5)
    assert (selected.size, selected.min(), selected.max()) == (5, 1490, 1527)
    assert (design_of(cube)["anchor_size"], design_of(cube)["scored"]) == (197, 1623)
    table = pd.read_csv(folder / "DES-Dovekie_Metadata.csv.gz", sep=r"\s+", comment="#").drop(
        columns="MUERR_RENORM"
    )
    w = shifts(cube)["w_mean"].sel(classifier="PROB_SCONE", threshold=0.9)
    assert float(w) == pytest.approx(w_of(table, "PROB_SCONE", 0.9), abs=1e-9)

    files = folder / "DES-SN5YR_HD.csv.gz", folder / "DES_classification.csv.gz"
    given = {"column": "*", "anchor": None, "out": "joined.zarr"}
    with pytest.raises(sweep.SweepError, match="MUERR_FINAL is already inflated"):
        score(*files, **given)
    design = design_of(score(*files, columns={"mu_err": "MUERR_FINAL"}, **given))
    assert design["anchor_size"] + design["scored"] == 1829
