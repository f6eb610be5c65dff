"""The scores cube, against refits, a sweep and itself."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import sweep
from sweep import SweepError
from sweep.experiments.stored import analyses_of
from sweep.pools.builtin import builtin_anchor
from sweep.scoring import score as driver
from sweep.scoring.probabilities import design_of
from sweep.scoring.ranking import curves, leaderboard


def test_knowing_the_truth_scores_exactly_zero(score, pool):
    is_ia = (pool["class"] == "Ia").to_numpy()
    graded = np.where(is_ia, 0.55, 0.0) + 0.44 * np.random.default_rng(0).random(is_ia.size)
    cube = score(pool, {"labels": is_ia, "graded": graded}, sample_size=500)
    for name in ("delta_w", "delta_fm", "kld", "emd"):
        assert (cube[name].sel(classifier="labels") == 0).all()
        assert (cube[name].sel(analysis=["paper", "clipped"], classifier="graded", threshold=0.5) == 0).all()
        assert (cube[name].sel(classifier="graded", threshold=0.9) != 0).all()
    assert (cube["fom3"].sel(threshold=0.5) == 1).all()


def test_cells_equal_refits_of_the_selected_objects(score, pool, probabilities):
    cube = score(pool, probabilities, bias=False, trials=1).isel(classifier=0, trial=0, missing_dims="ignore")
    is_ia = pool["class"] == "Ia"
    for group, sigma in ((cube.sel(analysis="paper"), None), (cube.sel(analysis="clipped"), 3.5)):
        truth = sweep.constrain(pool[is_ia], anchor="builtin", outlier_sigma=sigma)
        for threshold in (0.3, 0.5, 0.9):
            cell, chosen = group.to_dataset().sel(threshold=threshold), probabilities >= threshold
            refit = sweep.constrain(pool[chosen], anchor="builtin", outlier_sigma=sigma)
            for name in ("w_mean", "w_std", "wfit_w", "alpha", "beta", "n_cut"):
                assert float(cell[name]) == pytest.approx(getattr(refit, name), abs=1e-9)
            assert float(cell["delta_w"]) == pytest.approx(refit.w_mean - truth.w_mean, abs=1e-9)
            counts = [int(cube[name].sel(threshold=threshold)) for name in ("tn", "fp", "fn", "tp")]
            assert counts == pd.crosstab(is_ia, chosen).to_numpy().ravel().tolist()


def test_a_mock_recipe_reproduces_its_sweep_case(score, client, tmp_path):
    rng, recipe = np.random.default_rng(0), {"Ia": 1.0, "II": 0.3, "Iax": 0.5}
    pool = sweep.read_pool("builtin:wfd").sample(200_000, random_state=0)
    called = rng.random(len(pool)) < pool["class"].map(recipe).astype(float).fillna(0).to_numpy()
    ours = curves(score(pool, called, trials=200, thresholds=[0.5])).squeeze()
    survey = {"pool": pool, "anchor": "builtin", "classifiers": {"mock": recipe}}
    spec = sweep.Spec(
        surveys={"x": survey},
        trials=200,
        sample_sizes=[round(float(ours["selected"]))],
        contaminants=["II"],
        rates=[0.01],
    )
    case = sweep.run(spec, tmp_path / "sweep.zarr", client)["baselines"].to_dataset().sel(classifier="mock")
    for name in ("delta_w", "w_std"):
        errors = ours[f"{name}_mc_error"], ours[f"{name}_pool_error"], case[name].std() / 200**0.5
        assert abs(ours[name] - case[name].mean()) < 3 * np.linalg.norm(errors)
    assert abs(ours["delta_w"]) > 8 * np.hypot(ours["delta_w_mc_error"], ours["delta_w_pool_error"])
    assert float(ours["purity"]) == pytest.approx(float(case["purity"].squeeze()), abs=0.002)


def test_classifiers_are_compared_on_the_objects_that_all_score(score, pool, probabilities, caplog):
    half = np.where(pool.index % 2, probabilities, np.nan)
    cube = score(pool, {"all": probabilities, "half": half})
    np.testing.assert_array_equal(cube["w_mean"].sel(classifier="all"), cube["w_mean"].sel(classifier="half"))
    assert "600 of 1,200 objects lack a score" in caplog.text
    with pytest.raises(SweepError, match=r"no object .* has a score from every classifier"):
        score(pool, half, np.where(pool.index % 2, np.nan, probabilities), out="other.zarr")


def test_skipping_contaminants_does_not_flatter_a_classifier(score, pool):
    skipped = (pool["class"] != "Ia") & (pool.index % 2 == 0)
    purity = score(pool, np.where(skipped, np.nan, 1.0))["purity"].mean()
    assert float(purity) == pytest.approx((pool["class"] == "Ia").mean(), abs=0.005)


def test_a_stated_population_and_size(score, pool, probabilities):
    cube = score(pool, probabilities, population={"Ia": 100, "SN II": 10.25}, sample_size=200, trials=20)
    assert (cube["tp"] + cube["fn"] == 200).all()
    assert float((cube["fp"] + cube["tn"]).mean()) == pytest.approx(20.5, abs=0.1)
    with pytest.raises(SweepError, match=r"enough for draws of \d+ Ia"):
        score(pool, probabilities, population={"Ia": 1, "II": 1}, sample_size=900, out="other.zarr")


def test_an_anchor_is_always_kept_and_a_training_set_is_not_one(score, probabilities, pool):
    given = score(pool, probabilities)
    table = pd.concat([builtin_anchor(), pool.assign(PROB_X=probabilities)], ignore_index=True)
    inside = score(table, anchor=None, out="inside.zarr")
    pooled = {"analysis": ["paper", "clipped"]}  # to BEAMS, only a separate anchor is a survey of its own
    np.testing.assert_allclose(inside["w_mean"].sel(pooled), given["w_mean"].sel(pooled), atol=1e-9)

    split = table.assign(PROB_X=np.where(table.index % 2, 0.9, np.nan))
    design = design_of(score(split, anchor=None, out="split.zarr"))
    assert design["anchor_size"] == 0
    assert any("There is no anchor" in note for note in design["notes"])


def test_blocks_extension_and_other_classifiers_change_nothing(score, pool, probabilities, monkeypatch):
    options = {"sample_size": 300, "thresholds": [0.5]}
    whole = score(pool, {"a": probabilities, "b": probabilities**2}, trials=5, out="whole.zarr", **options)
    monkeypatch.setattr(driver, "MAX_BLOCK", 2)
    score(pool, {"b": probabilities**2}, trials=3, **options)
    grown = score(pool, {"b": probabilities**2}, trials=5, **options)
    xr.testing.assert_equal(grown.to_dataset(), whole.to_dataset().sel(classifier=["b"]))
    with pytest.raises(SweepError, match="the contents of the predictions of b changed"):
        score(pool, {"b": probabilities}, trials=5, **options)


def test_plain_xarray_opens_the_cube(score, pool, probabilities, tmp_path):
    score(pool, probabilities)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        root = xr.open_zarr(tmp_path / "scores.zarr")
    assert root["delta_w"].dims == ("analysis", "classifier", "threshold", "trial")
    assert root["purity"].dims == ("classifier", "threshold", "trial")
    assert (root["n_cut"].sel(analysis="paper") == 0).all()
    assert all(variable.attrs["long_name"] for variable in root.variables.values())


@pytest.mark.parametrize("anchor", ["builtin", False])
def test_an_empty_or_tiny_selection_neither_wins_nor_crashes(score, pool, anchor):
    tiny = (pool["class"] == "Ia") & (pool.index < 5)
    classifiers = {"nothing": np.zeros(len(pool)), "tiny": tiny, "everything": np.where(tiny, 1, 0.6)}
    board = leaderboard(score(pool, classifiers, anchor=anchor))
    assert list(board.index) == ["everything", "nothing", "tiny"]
    assert board.loc["everything", ["rank", "threshold", "chance_best"]].tolist() == [1, 0.5, 1]
    assert board.loc[["nothing", "tiny"]].isna().all(axis=None)


def test_probabilities_of_the_wrong_class_are_noticed(score, pool, probabilities, caplog):
    score(pool, {"upside down": 1 - probabilities})
    assert "upside down scores Ia lower" in caplog.text


def test_unknown_class_codes_are_refused_and_not_taken_for_no_truth(score, pool, probabilities):
    table = pool.drop(columns="class").assign(SIM_GENTYPE=np.where(pool["class"] == "Ia", 7, 8))
    with pytest.raises(SweepError, match="no known scheme"):
        score(table, probabilities)
    assert "fom3" in score(table, probabilities, classes={"Ia": 7, "II": 8})


@pytest.mark.parametrize("truth", [True, False])
@pytest.mark.parametrize("name", ["delta_w", "delta_fm", "kld", "emd"])
def test_the_metrics_recompute_what_is_stored(score, pool, probabilities, name, truth):
    cube = score(pool if truth else pool.drop(columns="class"), probabilities, trials=2)
    metric = getattr(sweep.metrics, name)
    xr.testing.assert_allclose(metric(cube), cube[name])
    with pytest.raises(SweepError, match="for the root, not 'baselines'"):
        metric(cube, "baselines")


def test_a_probability_in_single_precision_reaches_its_own_threshold(score, pool):
    votes = np.where(pool.index % 2, 0.9, 0.8)
    cube = score(pool, {"double": votes, "single": votes.astype(np.float32)}, trials=1)
    assert cube["selected"].sel(threshold=0.9).to_numpy().ravel().tolist() == [600, 600]


def test_an_anchor_in_the_table_is_kept_beside_a_small_test_set(score, pool, probabilities):
    far = pool.assign(PROB_X=np.where(pool.index % 4, np.nan, probabilities)).query("z > 0.12")
    table = pd.concat([builtin_anchor(), far], ignore_index=True)
    assert design_of(score(table, anchor=None, trials=1))["anchor_size"] == 147


def test_only_the_chosen_field_needs_true_classes(score, pool, probabilities):
    known = pool.index % 3 == 0
    table = pool.assign(field=np.where(known, "A", "B"), **{"class": pool["class"].where(known)})
    alone = score(table[known], probabilities[known], trials=1, out="alone.zarr")
    np.testing.assert_array_equal(score(table, probabilities, field="A", trials=1)["fom3"], alone["fom3"])


@pytest.mark.parametrize(
    ("options", "sigmas"),
    [
        ({"outlier_sigma": 4}, {"paper": None, "clipped": 4, "beams": None}),
        ({"preset": "clipped"}, {"clipped": 3.5}),
        ({"analyses": {"held": {"beta": 3}, "clipped": {}}}, {"held": None, "clipped": 3.5}),
    ],
)
def test_the_analyses_are_chosen(score, pool, probabilities, options, sigmas):
    cube = score(pool, probabilities, trials=1, **options)
    stored = json.loads(cube.attrs["spec"])["analyses"]
    assert {name: stored[name]["outlier_sigma"] for name in cube["analysis"].values} == sigmas
    assert leaderboard(cube).equals(leaderboard(cube, analysis=next(iter(sigmas))))


@pytest.mark.parametrize(
    ("options", "sigints"),
    [
        ({"sigint": 0.15}, [0.15, 0.15, 0.15]),
        ({"analysis": {"sigint": 0.15}}, [0.15, 0.15, "fit"]),
        ({"sigint": 0.15, "analyses": {"paper": {}, "beams": {"sigint": 0.2}}}, [0.15, 0.2]),
    ],
)
def test_a_keyword_beats_a_preset_and_beams_leaves_the_other_analyses_alone(
    score, pool, probabilities, options, sigints
):
    cube = score(pool, probabilities, trials=1, thresholds=[0.5], beams="polynomial", **options)
    *others, beams = analyses = analyses_of(cube.attrs).values()
    assert [each.sigint for each in analyses] == sigints
    assert beams.beams == "polynomial"
    assert not any(each.beams for each in others)
