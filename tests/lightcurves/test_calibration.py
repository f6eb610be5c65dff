"""kcor files, magnitude systems, dust and a model's INFO file, on exact fluxes whose truth is known."""

import gzip
import os
import re
import shutil

import extinction
import numpy as np
import pandas as pd
import pytest
import sncosmo

from sweep import SweepError, fit_lightcurves
from sweep.lightcurves.models import SNANA_X0_FACTOR
from tests.lightcurves import analytic, releases
from tests.lightcurves.releases import EXPECTED, FILTERS, PARAMETERS, TRUTH, observe, write_kcor, write_text


@pytest.fixture(scope="module")
def rows(analytic_source):
    return observe(analytic_source)


@pytest.fixture(scope="module")
def kcor(tmp_path_factory):
    return write_kcor(tmp_path_factory.mktemp("kcor") / "novel.fits.gz")


@pytest.fixture
def fit(analytic_source, rows, tmp_path):
    def fit_text(points=rows, header=(), model=analytic_source, **options):
        path = write_text(tmp_path / "release" / "sn.dat", points, **dict(header))
        return fit_lightcurves(path, model=model, **options).pool.iloc[0]

    return fit_text


def assert_true(fitted, expected=EXPECTED):
    assert fitted["x0"] == pytest.approx(expected[0], rel=1e-3)
    assert list(fitted[PARAMETERS[1:]]) == pytest.approx(expected[1:], abs=2e-3)


def test_a_kcor_file_gives_back_the_truth(fit, kcor, tmp_path):
    assert_true(fit(calibration=kcor))
    assert_true(
        fit(calibration=write_kcor(tmp_path / "k.fits", 0.1)), [EXPECTED[0] / 10**0.04, *EXPECTED[1:]]
    )
    assert_true(fit(header={"ZP_FLUXCAL": 27.0}, calibration=kcor), [EXPECTED[0] * 10**0.2, *EXPECTED[1:]])


@pytest.mark.parametrize("place", ["release", "kcor", "root/kcor/NOVEL/2030", "given"])
def test_the_file_that_a_header_names_is_sought(fit, kcor, tmp_path, monkeypatch, place):
    monkeypatch.setenv("SNDATA_ROOT", str(tmp_path / "root"))
    options = {"header": {"KCOR_FILE": "$ELSEWHERE/novel.fits"}}
    with pytest.raises(SweepError, match=r"novel\.fits, is not found.*--calibration none"):
        fit(**options)
    (tmp_path / place).mkdir(parents=True, exist_ok=True)
    shutil.copy(kcor, tmp_path / place)
    assert_true(fit(**options, calibration=tmp_path / place if place == "given" else None))


def test_what_cannot_be_calibrated_is_refused(fit, rows, kcor, tmp_path, caplog):
    with pytest.raises(SweepError, match=r"--calibration KCOR\.fits; or --calibration none.*--band"):
        fit(bands={letter: band for letter, (band, _) in FILTERS.items()})
    with pytest.raises(SweepError, match="magnitude system of band V is not known"):
        fit(bands={"b": "bessellb@ab", "V": "bessellv", "v": "bessellr@ab"})
    with pytest.raises(SweepError, match="no bands for the survey 'NOVEL'"):
        fit(calibration="none")
    (tmp_path / "cut.fits").write_bytes(gzip.decompress(kcor.read_bytes())[:9000])
    with pytest.raises(SweepError, match="not a whole kcor file"):
        fit(calibration=tmp_path / "cut.fits")
    stray = [*rows, (58001.0, "B", 1e9, 1.0)]
    with pytest.raises(SweepError, match=r"has no band B, only CAM-b.*--exclude-band"):
        fit(stray, calibration=kcor)
    assert_true(fit(stray, {"SURVEY": "OTHER"}, calibration=kcor, exclude_bands=["B", "Q"]))
    assert "It is for NOVEL, but the light curves are from OTHER" in caplog.text
    assert "--exclude-band names Q, which" in caplog.text


def test_bands_and_tables_can_state_their_system(fit, rows, analytic_source):
    star = sncosmo.SpectralMagSystem(sncosmo.Spectrum(releases.WAVE, releases.PRIMARY))
    sncosmo.register(star, "star", force=True)
    assert_true(fit(bands={letter: f"{band}@star+{mag}" for letter, (band, mag) in FILTERS.items()}))
    offsets = {
        letter: f"{band}@ab{-releases.ab_less_own(letter):+.5f}" for letter, (band, _) in FILTERS.items()
    }
    assert_true(fit(bands=offsets))
    table = pd.DataFrame(rows, columns=["mjd", "band", "flux", "err"]).assign(id="a", z=TRUTH["z"])
    table["zp"] = 27.5 - table["band"].map({letter: mag for letter, (_, mag) in FILTERS.items()})
    bands = {letter: band for letter, (band, _) in FILTERS.items()}
    assert_true(fit_lightcurves(table, model=analytic_source, bands=bands, magsys="star").pool.iloc[0])


@pytest.mark.parametrize(("name", "law"), [("f99", sncosmo.F99Dust), ("ccm89", sncosmo.CCM89Dust)])
def test_each_law_of_dust_is_taken_out(fit, kcor, analytic_source, name, law):
    dusty, header = observe(analytic_source, 0.8, law), {"MWEBV": 0.8}
    assert_true(fit(dusty, header, calibration=kcor, dust=name))
    assert_true(fit(dusty, header | {"SIMOPT_MWCOLORLAW": name[-2:]}, calibration=kcor))
    assert abs(fit(dusty, header, calibration=kcor)["c"] - TRUTH["c"]) > 0.005


@pytest.mark.parametrize(
    ("header", "error"), [("0.3 +- 0.02", 0.02), ("0.3 +- 0.0", 0.05), ("0.3 (SFD)", 0.05)]
)
def test_the_error_of_the_dust_is_shared_by_all_points(fit, kcor, analytic_source, header, error):
    """Against the whole covariance matrix, inverted directly, with sncosmo's model and its derivatives."""
    dusty = observe(analytic_source, 0.3)
    time, letters, fluxcal, fluxcal_err = map(np.array, zip(*dusty, strict=True))
    bands = {letter: releases.bandpass(letter) for letter in FILTERS}
    band, model = [bands[letter] for letter in letters], analytic.dusty(analytic_source)
    model.set(mwebv=0.3, **TRUTH)
    flux, covariance = model.bandfluxcov(band, time)
    dimming = extinction.odonnell94(np.array([each.wave_eff for each in band]), 3.1 * error, 3.1)
    shared = 0.4 * np.log(10) * dimming * flux
    covariance += np.diag((flux * fluxcal_err / fluxcal) ** 2) + np.outer(shared, shared)
    slopes = []
    for name in ("t0", *PARAMETERS):
        model.set(**TRUTH | {name: TRUTH[name] + 1e-4})
        slopes.append((model.bandflux(band, time) - flux) / 1e-4)
    errors = np.sqrt(np.diag(np.linalg.inv(slopes @ np.linalg.solve(covariance, np.transpose(slopes)))))
    fitted = fit(dusty, {"MWEBV": header}, calibration=kcor)
    found = fitted[["t0_err", "x0_err", "x1_err", "c_err"]] / [1, SNANA_X0_FACTOR, 1, 1]
    assert list(found) == pytest.approx(errors, rel=5e-3)
    assert fit(dusty, {"MWEBV": header}, calibration=kcor, mwebv_error=0)["mb_err"] < 0.6 * fitted["mb_err"]


def test_an_error_floor_is_added_in_quadrature(fit, rows, kcor):
    larger = [(time, band, flux, np.hypot(error, 0.05 * flux)) for time, band, flux, error in rows]
    expected, columns = fit(larger, calibration=kcor), ["mb_err", "x1_err", "c_err"]
    assert list(fit(calibration=kcor, error_floor=0.05)[columns]) == pytest.approx(list(expected[columns]))


@pytest.fixture
def model(analytic_models, tmp_path):
    """The analytic model, gzipped, with this INFO file."""

    def write(info):
        (tmp_path / "model").mkdir(exist_ok=True)
        for file in analytic_models["salt2"].iterdir():
            (tmp_path / "model" / f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes(), 1))
        (tmp_path / "model" / "SALT2.INFO").write_text(
            f"DOCUMENTATION:\n MAG_OFFSET: 9\nDOCUMENTATION_END:\n{info}"
        )
        return tmp_path / "model"

    return write


def test_a_model_s_offsets_and_range(fit, kcor, model, caplog):
    fitted = fit(calibration=kcor, model=model("COLOR_OFFSET: 0.1 # comment\nRESTLAMBDA_RANGE: 2800 6000"))
    assert_true(fitted, [EXPECTED[0] / SNANA_X0_FACTOR, TRUTH["x1"], TRUTH["c"] + 0.1])
    assert fitted["ndof"] == 2 * 10 - 4
    assert "MAG_OFFSET of 0," in caplog.text
    with pytest.raises(SweepError, match="MAG_OFFSET needs 1 number"):
        fit(calibration=kcor, model=model("MAG_OFFSET: none"))


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs a second core")
def test_the_command_leaves_sncosmo_to_a_second_process(cli, kcor, model, analytic_source, offline, tmp_path):
    """With a kcor filter that the model shifts, and a band of sncosmo's in a stated system."""
    folder = model("MAG_OFFSET: 0.27\nWAVESHIFT: NOVEL CAM-V 80\nWAVESHIFT: NOVEL v -40")
    path = write_text(tmp_path / "release" / "sn.dat", observe(analytic_source, shifts={"V": (0.0, 80.0)}))
    options = path, "--calibration", kcor, "--model", folder, "--band", "v=bessellr@ab-0.2"
    imports = {}
    for workers in "12":
        out = "--workers", workers, "--out", tmp_path / f"{workers}.parquet"
        done = cli("fit", *options, *out, env=offline | {"PYTHONPROFILEIMPORTTIME": "1"})
        assert done.returncode == 0, done.stderr
        imports[workers] = [
            len(re.findall(rf"\| +{name}$", done.stderr, re.M)) for name in ("numpy", "sncosmo")
        ]
    assert imports == {"1": [1, 1], "2": [2, 1]}
    pd.testing.assert_frame_equal(
        *(pd.read_parquet(tmp_path / f"{n}.parquet") for n in "12"), check_exact=True
    )

    done = cli("fit", *options[:-1], "v=nonesuch@ab", "--out", tmp_path / "3.parquet", env=offline)
    assert done.stderr.startswith("error: cannot load the band 'nonesuch'")
    assert len(done.stderr.splitlines()) == 1


def test_a_model_s_colour_law_errors_and_shifts(fit, kcor, model, analytic_source):
    info = """MAG_OFFSET: 0.27
    COLORCOR_PARAMS: 2800 7000 2 -0.4 0.1
    MAGSHIFT: NOVEL b 0.05
    WAVESHIFT: NOVEL CAM-V 80
    MAGSHIFT: OTHER v 1.0
    MAGERR_FLOOR: 0.3
    MAGERR_LAMOBS: 0.4 4000 5000
    MAGERR_LAMREST: 0.4 5000 7000"""
    folder = model(info)
    (folder / "salt2_color_correction.dat.gz").unlink()
    shifted = observe(analytic_source, shifts={"b": (0.05, 0.0), "V": (0.0, 80.0)})
    fitted = fit(shifted, calibration=kcor, model=folder)
    assert_true(fitted)
    # Each point then has an error of 0.5 mag, far above its own and the rest of the model's.
    floored = fit(calibration=kcor, error_floor=0.4 * np.log(10) * 0.5, min_snr=0)
    assert fitted["x1_err"] == pytest.approx(floored["x1_err"], rel=0.02)
