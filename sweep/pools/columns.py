"""The columns of a pool: the names that tables give them, and the marks of a missing value."""

import numpy as np
import pandas as pd

from sweep.kernels.compiler import Floats

TRUE_Z = ("SIM_ZCMB", "true_z")
MEASURED_Z = ("zHD", "zCMB", "z", "redshift")
#: Accepted names in order of preference, in any letter case.
ALIASES = {
    "id": ("CID", "CCID", "SNID", "object_id", "objid", "id", "name", "GALID", "ROW"),
    "class": ("SIM_GENTYPE", "SIM_TYPE_INDEX", "true_target", "true_class", "class", "target"),
    "field": ("FIELD", "ddf_bool", "ddf"),
    "z": TRUE_Z + MEASURED_Z,
    "z_hel": ("zHEL", "z_hel", "z_helio"),
    "vpec_err": ("VPECERR", "VPEC_ERR"),
    "x0": ("x0",),
    "x0_err": ("x0ERR", "x0_err"),
    "x1": ("x1",),
    "x1_err": ("x1ERR", "x1_err"),
    "c": ("c",),
    "c_err": ("cERR", "c_err"),
    "cov_x1_c": ("COV_x1_c", "COVx1c", "x1_c_cov"),
    "cov_x1_x0": ("COV_x1_x0", "COVx0x1", "cov_x0_x1", "x0_x1_cov"),
    "cov_c_x0": ("COV_c_x0", "COVx0c", "cov_x0_c", "x0_c_cov"),
    "mu_true": ("SIM_DLMAG", "true_distmod", "mu_true"),
    "snr_max": ("SNRMAX1", "snr_max"),
    "mu": ("MU", "DLMAG", "MU_SH0ES", "MUDIF"),
    "mu_err": ("MUERR", "mu_err", "MUERR_FINAL", "DLMAGERR", "MU_SH0ES_ERR_DIAG", "MUDIFERR"),
}
LABELS = ("id", "class", "field")
SALT2 = ("x0", "x0_err", "x1", "x1_err", "c", "c_err", "cov_x1_c", "cov_x1_x0", "cov_c_x0")
DISTANCES = ("mu", "mu_err")

#: Columns that stand in for x0 and its error in a table without them. mB = MB_ZERO - 2.5 log10(x0).
MAGNITUDES = {"x0": ("mB",), "x0_err": ("mBERR", "mB_err")}
MB_ZERO = 10.635
#: Survey codes, which are no truth unless they are names or the user says what they mean.
SURVEY_TYPES = ("SNTYPE", "TYPE")
#: Zero for a simulated SALT2 Ia.
TEMPLATE = ("SIM_TEMPLATE_INDEX", "SIM_NONIA_INDEX")

#: What SNANA and Pippin write for a missing value.
MARKS = (-9, -99, -999, -9999, -888)
_HIGH_MARKS = {"mu": (99.0, 999.0), "mu_err": (999.0,), "mu_true": (99.0, 999.0), "mB": (99.0, 999.0)}
#: With more than this share of its values outside 0 to 1, a column of scores is on some other scale.
_MOST_OUTSIDE = 0.25
_ROUNDING = 1e-6


def without_marks(column: str, cells: pd.Series) -> pd.Series:
    """Replace what marks a missing value in this column, and infinities, by NaN."""
    values = cells.to_numpy()
    if column == "mu_true":
        missing = values <= 0  # PLAsTiCC gives Galactic objects 0
    elif column in ("vpec_err", "snr_max"):
        missing = values < 0
    else:
        missing = values <= max(MARKS)
        missing[missing] = np.isin(values[missing], MARKS)
    missing |= np.isinf(values)
    for mark in _HIGH_MARKS.get(column, ()):
        missing |= values == mark
    return cells.mask(missing) if missing.any() else cells


def as_probabilities(scores: Floats) -> Floats | None:
    """Scores without marks, with NaN for strays outside 0 to 1; or None if they are on another scale.

    Of percentages, logits or class codes, the few that fall from 0 to 1 must not pass for probabilities.
    """
    given = ~np.isnan(scores)
    outside = (scores < -_ROUNDING) | (scores > 1 + _ROUNDING)
    if outside.sum() > max(_MOST_OUTSIDE * given.sum(), 1) or (outside.any() and are_whole(scores)):
        return None
    return np.where(outside, np.nan, scores.clip(0, 1))


def are_whole(values: Floats) -> bool:
    """Whether every value but NaN is a whole number."""
    return np.array_equal(values, np.round(values), equal_nan=True)
