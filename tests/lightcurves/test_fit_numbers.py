"""The fitted numbers, against the truth and against sncosmo, with the analytic model."""

import numpy as np
import pandas as pd
import pytest
import sncosmo
from hypothesis import given
from hypothesis import strategies as st
from sncosmo.constants import C_AA_PER_S, HC_ERG_AA

from sweep import fit_lightcurves
from sweep.lightcurves.batch import Batch
from sweep.lightcurves.fit_batch import Cuts, fit_batch
from sweep.lightcurves.models import SNANA_X0_FACTOR, load_source
from sweep.lightcurves.read import read_lightcurves
from sweep.lightcurves.templates import TemplateBank
from tests.lightcurves import analytic, peer


@pytest.fixture(scope="module")
def templates(analytic_source):
    return TemplateBank(analytic_source, Cuts().wave_range).templates(analytic.BANDS)


def fit_one(templates, time, band, flux, flux_err, z, mwebv=0.0, **cuts):
    known = {"id": "a", "z_hel": z, "mwebv": mwebv, "vpec_err": np.nan, "listed": True}
    arrays = {"time": time, "flux": flux, "flux_err": flux_err, "zp": np.full(len(time), 27.5)}
    arrays = {name: np.array(values, float) for name, values in arrays.items()}
    starts, band = np.array([0, len(time)]), np.array(band, np.int16)
    batch = Batch(pd.DataFrame([known]), starts, band=band, bands=analytic.BANDS, **arrays)
    return fit_batch(batch, templates, Cuts(**cuts)).iloc[0]


@given(
    z=st.floats(0.002, 0.9),
    t0=st.floats(40, 60),
    x1=st.floats(-3, 3),
    c=st.floats(-0.5, 1.5),
    mwebv=st.floats(0, 1),
    log_x0=st.floats(-7, 0),
)
def test_exact_fluxes_give_back_their_parameters(analytic_source, templates, z, t0, x1, c, mwebv, log_x0):
    model = analytic.dusty(analytic_source)
    model.update({"z": z, "t0": t0, "x0": 10**log_x0, "x1": x1, "c": c, "mwebv": mwebv})
    time, band = np.linspace(0, 150, 120), np.resize([1, 2, 3], 120)
    flux = model.bandflux(np.array(analytic.BANDS)[band], time, zp=27.5, zpsys="ab")
    fit = fit_one(templates, time, band, flux, np.full(120, flux.max() / 500), z, mwebv, **peer.NO_CUTS)
    assert fit["reason"] == ""
    assert fit["x0"] == pytest.approx(10**log_x0 * SNANA_X0_FACTOR, rel=1e-3)
    assert (fit["t0"], fit["x1"], fit["c"]) == pytest.approx((t0, x1, c), abs=3e-3)


@pytest.mark.parametrize("kind", ["salt2", "salt3"])
def test_agrees_with_sncosmo(analytic_models, observed, kind):
    source = load_source(analytic_models[kind])
    pool = fit_lightcurves(*observed, model=source, **peer.NO_CUTS).pool.groupby("class").head(6)
    found = peer.compare(pool, peer.points_by_id(*observed), source)
    assert set(pool.set_index("id")["class"][found.index]) == {"Ia", "II"}
    assert len(found) == len(pool) >= 9
    assert found["shift"].max() < 0.1
    assert found["error"].max() < 0.03
    assert found["excess"].max() < 1


def test_covariances_are_sncosmo_s(analytic_source, observed):
    fit = fit_lightcurves(*observed, model=analytic_source).pool.iloc[0]
    model = analytic.dusty(analytic_source)
    model.update({"z": fit["z"], "mwebv": fit["mwebv"]})
    data = peer.usable_points(peer.points_by_id(*observed)(fit["id"]), model, Cuts())
    theirs = peer.fit_lc(data, model, phase_range=Cuts().phase_range)
    expected = theirs.covariance[[2, 2, 3], [3, 1, 1]] * [1, SNANA_X0_FACTOR, SNANA_X0_FACTOR]
    assert list(fit[["cov_x1_c", "cov_x1_x0", "cov_c_x0"]]) == pytest.approx(expected, rel=0.05)
    assert (fit["chi2"], fit["ndof"]) == pytest.approx((theirs.chisq, theirs.ndof), abs=0.05)


def test_errors_cover_the_truth(analytic_source):
    # So faint that the noise, which these light curves have, outweighs the model's scatter, which they lack.
    photometry, metadata = analytic.observe(analytic_source, 150, snr=10, seed=2)
    pool = fit_lightcurves(photometry, metadata, model=analytic_source, min_snr=3, **peer.NO_CUTS).pool
    both = pool.merge(metadata, left_on="id", right_on="object_id")
    assert len(both) == 150
    for name in peer.PARAMETERS:
        pulls = (both[name] - both[f"true_{name}"]) / both[f"{name}_err"]
        assert abs(pulls.mean()) < 0.3
        assert 0.8 < pulls.std() < 1.2


def test_magnitudes_are_on_snana_s_scale(analytic_source):
    photometry, metadata = analytic.observe(analytic_source, 1, noise=False)
    fit = fit_lightcurves(photometry, metadata, model=analytic_source).pool.iloc[0]
    x0 = metadata["true_x0"][0] / SNANA_X0_FACTOR  # what sncosmo was given
    assert fit["mb"] == pytest.approx(10.635 - 2.5 * np.log10(x0) - 0.27, abs=1e-3)


@pytest.mark.parametrize("trouble", ["early spike", "late flare", "stray date", "peak in a gap"])
def test_the_search_finds_the_peak(analytic_source, templates, trouble):
    model = analytic.dusty(analytic_source)
    model.update({"z": 0.2, "t0": 500.0, "x0": 1e-4})
    time = np.arange(0.0, 1000.0, 1.1)
    if trouble == "peak in a gap":
        time = time[(time < 400) | (time > 512)]
    band = np.resize([0, 1, 2], time.size)
    flux = model.bandflux(np.array(analytic.BANDS)[band], time, zp=27.5, zpsys="ab")
    peak = flux.max()
    if trouble == "early spike":
        flux[30] = 50 * peak
    elif trouble == "late flare":
        flux[-20:-17] = 1.5 * peak
    elif trouble == "stray date":
        time[0] = -9e8
    fit = fit_one(templates, time, band, flux, np.full(time.size, peak / 40), 0.2)
    assert fit["reason"] == ""
    assert fit["t0"] == pytest.approx(500, abs=0.1)


def test_order_and_zero_points_change_nothing(analytic_source, observed):
    photometry, metadata = observed
    shuffled = photometry.sample(frac=1, random_state=0)
    zp = np.random.default_rng(0).uniform(20, 35, len(shuffled))
    scale = 10 ** (0.4 * (zp - 27.5))
    shuffled = shuffled.assign(zp=zp, flux=shuffled["flux"] * scale, flux_err=shuffled["flux_err"] * scale)
    pools = (fit_lightcurves(rows, metadata, model=analytic_source).pool for rows in (photometry, shuffled))
    pd.testing.assert_frame_equal(*(pool.set_index("id").sort_index() for pool in pools), rtol=1e-6)


def test_another_magnitude_system_is_converted(analytic_source, observed):
    ab = sncosmo.get_magsystem("ab")
    system = sncosmo.CompositeMagSystem(bands={band: (ab, 0.1 * n) for n, band in enumerate(analytic.BANDS)})
    sncosmo.register(system, "stepped", force=True)
    model = analytic.dusty(analytic_source)
    model.update({"z": 0.2, "t0": 30.0, "x0": 1e-4, "c": 0.1})
    time, band = np.linspace(15, 80, 60), np.resize(analytic.BANDS, 60)
    flux = model.bandflux(band, time, zp=25.0, zpsys="stepped")
    rows = {"id": "a", "time": time, "band": band, "flux": flux, "fluxerr": flux.max() / 100, "zp": 25.0}
    pool = fit_lightcurves(pd.DataFrame(rows | {"zpsys": "stepped", "z": 0.2}), model=analytic_source).pool
    assert (pool["x0"][0], pool["c"][0]) == pytest.approx((1e-4 * SNANA_X0_FACTOR, 0.1), rel=2e-3)


@pytest.mark.parametrize(("width", "leak"), [(30, 0), (30, 1e-9), (300, 1e-2), (3, 1e-4)])
def test_narrow_and_leaky_bands_are_integrated_exactly(analytic_source, tmp_path, width, leak):
    wave = np.arange(4000.0, 6500.0, 0.5)
    through = np.exp(-0.5 * ((wave - 4400) / width) ** 2) + leak * (wave > 6200)
    np.savetxt(tmp_path / "band.dat", np.column_stack([wave, through]), fmt="%.15f")
    model = analytic.dusty(analytic_source)
    model.update({"z": 0.2, "t0": 30.0, "x0": 1e-4, "x1": 1.0, "c": 0.2, "mwebv": 0.3})
    time = np.linspace(15, 80, 30)
    # sncosmo integrates in steps of 5 Angstrom, which is too coarse here.
    photons = through * wave / HC_ERG_AA
    ab = 3631e-23 * C_AA_PER_S / wave**2
    narrow = 10 ** (0.4 * 27.5) * (model.flux(time, wave) @ photons) / (ab @ photons)
    flux = np.concatenate([narrow, model.bandflux("bessellr", time, zp=27.5, zpsys="ab")])
    rows = {"id": "a", "time": np.tile(time, 2), "band": np.repeat(["n", "bessellr"], 30), "flux": flux}
    rows |= {"flux_err": flux.max() / 100, "zp": 27.5, "z": 0.2, "mwebv": 0.3}
    bands = {"n": str(tmp_path / "band.dat")}
    fit = fit_lightcurves(pd.DataFrame(rows), model=analytic_source, bands=bands).pool.iloc[0]
    assert list(fit[peer.PARAMETERS]) == pytest.approx([30, 1e-4 * SNANA_X0_FACTOR, 1, 0.2], rel=3e-3)


wild = st.floats(allow_nan=True, allow_infinity=True)
point = st.tuples(
    st.floats(0, 80) | wild, st.integers(0, 3), st.floats(-50, 500) | wild, st.floats(0.1, 9) | wild
)


@given(points=st.lists(point, max_size=40), z=st.floats(0.01, 1) | wild, mwebv=st.floats(0, 1) | wild)
def test_any_numbers_give_a_finite_fit_or_a_reason(templates, points, z, mwebv):
    fit = fit_one(templates, *np.reshape(points, (-1, 4)).T, z, mwebv, **peer.NO_CUTS)
    errors = fit[[f"{name}_err" for name in peer.PARAMETERS]].astype(float)
    assert fit["reason"] != "" or (
        np.isfinite(fit[peer.PARAMETERS].astype(float)).all() and (errors > 0).all()
    )


def test_a_fit_does_not_depend_on_its_neighbours(analytic_source, observed):
    bank = TemplateBank(analytic_source, Cuts().wave_range)
    photometry, metadata = observed
    fits = []
    for rows in (photometry, photometry[photometry["object_id"] == "sn1-3"]):
        (batch,) = read_lightcurves(rows, metadata)
        fits.append(fit_batch(batch, bank.templates(batch.bands), Cuts()).set_index("id").loc["sn1-3"])
    pd.testing.assert_series_equal(*fits, check_exact=True)
