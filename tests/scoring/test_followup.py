"""The ranking for follow-up."""

import numpy as np
import pytest

import sweep
from sweep.scoring import followup
from sweep.scoring.followup import follow_up


@pytest.mark.parametrize("settings", [{}, {"outlier_sigma": 3.5}, {"sigint": "fit"}])
def test_effects_equal_real_refits(pool, probabilities, settings):
    ranking = follow_up(pool, probabilities, anchor="builtin", **settings).set_index("id")
    selected = pool[probabilities >= 0.5]
    assert sorted(ranking.index) == sorted(selected["id"])
    whole = sweep.constrain(selected, anchor="builtin", **settings).w_mean
    for name in (*ranking.index[:3], *selected["id"].iloc[[0, 63, 64, -2, -1]]):
        without = sweep.constrain(selected[selected["id"] != name], anchor="builtin", **settings).w_mean
        assert ranking["effect"][name] == pytest.approx(without - whole, abs=1e-10)
    np.testing.assert_array_equal(ranking["priority"], ranking["effect"].abs() * (1 - ranking["probability"]))
    assert ranking["priority"].is_monotonic_decreasing


def test_the_ranking_removes_more_bias_than_uncertainty_does(ddf):
    rng, left = np.random.default_rng(0), []
    for seed in range(4):
        sample = ddf.sample(2000, random_state=seed)
        logits = np.where(sample["class"] == "Ia", 3, -1) + 2 * rng.standard_normal(len(sample))
        sample = sample.assign(PROB_X=1 / (1 + np.exp(-logits))).query("PROB_X >= 0.5")
        wrong, spectra = sample["class"] != "Ia", len(sample) // 100
        plans = follow_up(sample, anchor="builtin")[:spectra], sample.nsmallest(spectra, "PROB_X"), sample
        *w, pure = (
            sweep.constrain(sample[~(wrong & sample["id"].isin(plan["id"]))], anchor="builtin").w_mean
            for plan in plans
        )
        left.append(np.abs(np.subtract(w, pure)))
    ours, by_uncertainty = np.mean(left, axis=0)
    assert ours < by_uncertainty


def test_refusals(pool, probabilities, monkeypatch):
    with pytest.raises(sweep.SweepError, match="one classifier, not PROB_A, PROB_B"):
        follow_up(pool.assign(PROB_A=probabilities, PROB_B=probabilities))
    with pytest.raises(sweep.SweepError, match="0 objects have a probability"):
        follow_up(pool, probabilities / 3)
    monkeypatch.setattr(followup, "MAX_SELECTED", 100)
    with pytest.raises(sweep.SweepError, match="samples of 2 to 100"):
        follow_up(pool, probabilities)
