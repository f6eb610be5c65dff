"""Fit the built-in pools' parameters to the real SALT2 fits. docs/pools.md describes the model.

sweep fetch --out plasticc
python scripts/fit_builtin_pools.py plasticc
"""

import argparse
import json
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.special import logit
from sklearn.mixture import GaussianMixture

from sweep.errors import SweepError
from sweep.kernels.compiler import Floats
from sweep.kernels.distance import REFERENCE_OM, REFERENCE_W, distance_modulus
from sweep.pools import emulator, paper
from sweep.pools.builtin import PARAMETERS
from sweep.pools.emulator import FEATURES, Mixture, to_fits
from sweep.pools.fetch import SPEC
from sweep.pools.paper import ANCHOR
from sweep.pools.pool import IA
from sweep.pools.read import read_pool
from sweep.pools.select import ALPHA, BETA, select, standardized
from sweep.spec import MAX_REDSHIFT, Analysis, Spec

Z_RANGES = {"ddf": (0.01, 1.5), "wfd": (0.01, 1.5), ANCHOR: (0.01, 0.12)}
MAX_COMPONENTS = 20
ROWS_PER_COMPONENT = 80
#: No component stands for fewer real objects than this, and a class with fewer is borrowed.
MIN_ROWS = 25
#: Added to every variance, as a share of the class's: it keeps components from closing in on rows.
VARIANCE_FLOOR = 2e-3
#: Fewer real objects than this do not pin down the statistics that `calibrate` matches.
MIN_ROWS_TO_CALIBRATE = 100

#: For a class with too few rows, the survey and class whose model stands in.
DONORS = {
    ("wfd", "Ibc"): ("ddf", "Ibc"),
    ("wfd", "ILOT"): ("wfd", "CART"),
    ("wfd", "KN"): ("wfd", "CART"),
    ("ddf", "91bg"): ("wfd", "91bg"),
    ("ddf", "AGN"): ("wfd", "AGN"),
    ("ddf", "TDE"): ("wfd", "TDE"),
    ("ddf", "SLSN"): ("ddf", "II"),
    ("wfd", "SLSN"): ("ddf", "II"),
    ("wfd", "PISN"): ("ddf", "II"),
}
#: Far brighter than any class with rows to spare, so their donor is moved onto the few DDF SLSN.
SUPERLUMINOUS = ("SLSN", "PISN")
#: Contaminants with many rows in both surveys, which measure what a change of survey does.
BRIDGES = ("II", "Iax")

#: From no contamination to heavy contamination, the (alpha, beta) at which samples are weighted.
STANDARDIZATIONS = ((0.14, 3.1), (0.30, 3.8), (0.24, 5.5))
ADJUSTED = [FEATURES.index(name) for name in ("z", "residual", "x1", "c", "m_err", "x1_err", "c_err")]


def selected(fits: pd.DataFrame) -> pd.DataFrame:
    """Cut and repair as a sweep does, but keep high redshifts, which two of the four SLSN have."""
    return select(fits, Analysis(z_range=(0.001, MAX_REDSHIFT)), distances=False).objects


def residuals(objects: pd.DataFrame, alpha: float, beta: float) -> tuple[Floats, Floats]:
    """Hubble residuals from the true distances (mag) and their weights, shape (n,) each."""
    magnitude, variance = standardized(objects, Analysis(alpha=alpha, beta=beta), distances=False)
    return magnitude - emulator.ABSOLUTE_MAGNITUDE - objects["mu_true"].to_numpy(), 1 / variance


def to_features(fits: pd.DataFrame, z_range: tuple[float, float]) -> Floats:
    """Invert `to_fits`, giving shape (n, 12). Values at or past a bound are pulled just inside."""

    def share(values: pd.Series, limit: float) -> pd.Series:
        return logit((values / limit).clip(1e-3, 0.98))

    def signed(values: pd.Series, limit: float) -> pd.Series:
        return np.arctanh((values / limit).clip(-0.995, 0.995))

    o = selected(fits.drop(columns="vpec_err"))
    m_err, x1_err, c_err = np.sqrt(o.var_m), np.sqrt(o.var_x1), np.sqrt(o.var_c)
    m_x1, m_c = o.cov_m_x1 / m_err / x1_err, o.cov_m_c / m_err / c_err
    partial = (o.cov_x1_c / x1_err / c_err - m_x1 * m_c) / np.sqrt((1 - m_x1**2) * (1 - m_c**2))
    features = {
        "z": share(o.z - z_range[0], z_range[1] - z_range[0]),
        "residual": residuals(o, ALPHA, BETA)[0],
        "x1": signed(o.x1, emulator.X1_MAX),
        "c": signed(o.c, emulator.C_MAX),
        "m_err": share(m_err, emulator.M_ERR_MAX),
        "x1_err": share(x1_err, emulator.X1_ERR_MAX),
        "c_err": share(c_err, emulator.C_ERR_MAX),
        "corr_m_x1": signed(m_x1, emulator.CORRELATION_MAX),
        "corr_m_c": signed(m_c, emulator.CORRELATION_MAX),
        "corr_x1_c": signed(partial, emulator.CORRELATION_MAX),
        "snr_max": np.log((o.snr_max - emulator.SNR_MIN).clip(lower=0.1)),
        "z_hel": (o.z_hel - o.z) / (1 + o.z) / emulator.Z_HEL_UNIT,
    }
    return np.column_stack([features[name] for name in FEATURES])


def fit_mixture(features: Floats) -> Mixture:
    """The maximum-likelihood mixture with the most components that each keep `MIN_ROWS` objects."""
    centre, scale = features.mean(axis=0), features.std(axis=0)
    for count in range(np.clip(len(features) // ROWS_PER_COMPONENT, 1, MAX_COMPONENTS), 0, -1):
        model = GaussianMixture(count, reg_covar=VARIANCE_FLOOR, max_iter=500, random_state=0)
        model.fit((features - centre) / scale)
        if model.weights_.min() * len(features) >= MIN_ROWS:
            break
    factors = scale[:, None] * np.linalg.cholesky(model.covariances_)
    return Mixture(model.weights_.round(5), centre + scale * model.means_, factors)


def influence(fits: pd.DataFrame) -> Floats:
    """Each object's terms in the sums that fix alpha, beta and w, shape (n, terms).

    A fit sees a class through its weights and weighted residuals, projected on the shapes that
    w and Om give the Hubble diagram, and through its chi2 and that chi2's slopes in alpha and beta.
    """
    objects = selected(fits)
    z = np.array(objects["z"])
    fiducial = distance_modulus(z, REFERENCE_W, REFERENCE_OM)
    by_w = distance_modulus(z, REFERENCE_W - 0.2, REFERENCE_OM) - fiducial
    by_om = distance_modulus(z, REFERENCE_W, REFERENCE_OM + 0.05) - fiducial
    terms = []
    for alpha, beta in STANDARDIZATIONS:
        residual, weight = residuals(objects, alpha, beta)
        chi2 = weight * residual**2
        terms += [each * shape for each in (weight, weight * residual) for shape in (1, by_w, by_om)]
        nearby = residuals(objects, alpha + 0.001, beta), residuals(objects, alpha, beta + 0.01)
        terms += [chi2, *(weight * residual**2 - chi2 for residual, weight in nearby)]
    return np.column_stack(terms)


def calibrate(mixture: Mixture, real: pd.DataFrame, survey: str, label: str, size: int) -> Mixture:
    """Nudge the components until the generated class has the real class's mean `influence`.

    This is the method of simulated moments. Steps are in standard errors of the components' means
    and widths, and are penalized, so the mixture stays one that the real rows could have given.
    """
    terms, vpec_err = influence(real), real["vpec_err"].median()
    target, spread = terms.mean(axis=0), terms.std(axis=0)
    # The terms are nearly collinear: the ridge stops the match from chasing their faintest combinations.
    mixing = np.linalg.cholesky(np.corrcoef(terms.T) + 3e-3 * np.eye(target.size))
    to_misfit = 10 * np.sqrt(len(real)) * np.linalg.inv(mixing) / spread  # in tenths of a standard error
    shape = (2, len(ADJUSTED), mixture.weights.size)
    errors = 1 / np.sqrt(mixture.weights * len(real))

    def nudged(steps: Floats) -> Mixture:
        shifts, stretches = steps.reshape(shape) * errors
        means, factors = mixture.means.copy(), mixture.factors.copy()
        means[:, ADJUSTED] += shifts.T * np.linalg.norm(factors[:, ADJUSTED], axis=2)
        factors[:, ADJUSTED] *= np.exp(stretches.T / np.sqrt(2))[:, :, None]
        return Mixture(mixture.weights, means, factors)

    def by_component(steps: Floats, rows: int) -> Floats:
        sums = np.zeros((target.size, shape[2]))
        for component, points in nudged(steps).draw(rows, f"{survey} {label}"):
            fits = pd.DataFrame(to_fits(points, Z_RANGES[survey])).assign(id=0, vpec_err=vpec_err)
            sums += influence(fits).T @ np.eye(shape[2])[component]
        return sums / rows

    def misfit(steps: Floats) -> Floats:
        return np.concatenate([to_misfit @ (by_component(steps, size).sum(axis=1) - target), steps])

    def slopes(steps: Floats) -> Floats:
        # A component moves only its own objects, so one draw gives a column for every component.
        rows, step = min(size, 50_000), 1e-3
        base = by_component(steps, rows)
        moves = np.repeat(step * np.eye(steps.size // shape[2]), shape[2], axis=1)
        change = np.hstack([by_component(steps + move, rows) - base for move in moves])
        return np.vstack([to_misfit @ change / step, np.eye(steps.size)])

    steps = least_squares(misfit, np.zeros(np.prod(shape)), slopes, ftol=1e-3, max_nfev=20).x
    before, after = ((by_component(s, size).sum(axis=1) - target) / spread for s in (0 * steps, steps))
    worst = [np.sqrt(len(real)) * np.abs(gap).max() for gap in (before, after)]
    print(f"  worst statistic off by {worst[0]:.2f} standard errors, now {worst[1]:.2f};", end=" ")
    print(f"rms step {np.sqrt(np.mean(steps**2)):.2f}")
    return nudged(steps)


def borrow(
    survey: str, label: str, fitted: dict[tuple[str, str], Mixture], features: dict[tuple[str, str], Floats]
) -> tuple[Mixture, str]:
    """A stand-in for a class with too few rows, and a phrase that says what it is."""
    donor = DONORS[survey, label]
    mixture, phrase = fitted[donor], f"{donor[0].upper()} {donor[1]}"
    shift = np.zeros(len(FEATURES))
    if label in SUPERLUMINOUS:
        located = [FEATURES.index(name) for name in ("z", "residual", "x1", "c")]
        shift[located] = (features["ddf", "SLSN"].mean(axis=0) - features[donor].mean(axis=0))[located]
        phrase += f" centred on the {len(features['ddf', 'SLSN'])} DDF SLSN"
    if donor[0] != survey:
        gaps = [features[survey, b].mean(axis=0) - features[donor[0], b].mean(axis=0) for b in BRIDGES]
        shift += np.mean(gaps, axis=0)
        phrase += f" moved to {survey.upper()} depth"
    return replace(mixture, means=mixture.means + shift), phrase


def components(mixture: Mixture) -> list[dict[str, Any]]:
    """The form that `Mixture.from_components` reads."""
    lower = np.tril_indices(len(FEATURES))
    return [
        {"weight": weight, "mean": mean.round(4).tolist(), "factor": factor[lower].round(3).tolist()}
        for weight, mean, factor in zip(mixture.weights.tolist(), mixture.means, mixture.factors, strict=True)
    ]


def fit_surveys(tables: dict[str, pd.DataFrame]) -> dict[str, Any]:
    """Model every class of Table 1, and the anchor."""
    real = {
        (survey, str(label)): rows
        for survey, table in tables.items()
        for label, rows in table.groupby("class", observed=True)
    }
    features = {key: to_features(rows, Z_RANGES[key[0]]) for key, rows in real.items()}
    fitted = {key: fit_mixture(points) for key, points in features.items() if len(points) >= MIN_ROWS}
    surveys = {}
    for survey, table in tables.items():
        classes: dict[str, Any] = {}
        for label, size in (
            {IA: paper.ANCHOR_SIZE} if survey == ANCHOR else paper.population(survey)
        ).items():
            if (survey, label) in fitted:
                mixture, rows = fitted[survey, label], real[survey, label]
                print(f"{survey} {label}: {len(rows)} rows, {mixture.weights.size} components")
                if len(rows) >= MIN_ROWS_TO_CALIBRATE:
                    mixture = calibrate(mixture, rows, survey, label, size)
                classes[label] = {"fitted_rows": len(rows)}
            else:
                mixture, phrase = borrow(survey, label, fitted, features)
                print(f"{survey} {label}: {phrase}")
                classes[label] = {"borrowed": phrase}
            classes[label]["components"] = components(mixture)
        vpec_err = float(table.vpec_err.median())
        surveys[survey] = {"z_range": Z_RANGES[survey], "vpec_err": vpec_err, "classes": classes}
    return surveys


def write(surveys: dict[str, Any], out: Path) -> None:
    """Write the parameter file, with each list of numbers on one line."""
    text = json.dumps({"features": FEATURES, "surveys": surveys}, indent=1)
    out.write_text(re.sub(r"\[[^][{}]*]", lambda flat: re.sub(r"\s", "", flat[0]), text) + "\n")


def read_tables(path: Path) -> dict[str, pd.DataFrame]:
    """The two pools and the anchor that a spec, or the folder of `sweep fetch`, names."""
    surveys = Spec.read(path / SPEC if path.is_dir() else path).surveys
    if surveys.keys() != paper.TABLE_1.keys() or not all(
        isinstance(file, Path) for survey in surveys.values() for file in (survey.pool, survey.anchor)
    ):
        raise SweepError(f"{path}: expected the surveys ddf and wfd, with files for their pools and anchor")
    tables = {name: read_pool(s.pool, field=s.field, classes=s.classes) for name, s in surveys.items()}
    return tables | {ANCHOR: read_pool(surveys["ddf"].anchor).assign(**{"class": IA})}


def main() -> None:
    parser = argparse.ArgumentParser(description="Fit the built-in pools' parameters to the real SALT2 fits.")
    parser.add_argument(
        "real", type=Path, help="the folder that `sweep fetch` wrote, or a spec of its tables"
    )
    parser.add_argument("--out", type=Path, default=PARAMETERS, help="default: the package's own file")
    arguments = parser.parse_args()
    try:
        write(fit_surveys(read_tables(arguments.real)), arguments.out)
    except SweepError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
