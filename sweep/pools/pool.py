"""A prepared pool: what the kernels draw from, and what a cube stores."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # a sweep's workers have no need of pandas
    import pandas as pd

IA = "Ia"

#: The numeric columns of `Pool.objects`, all float64 and finite, with their long names.
COLUMNS = {
    "z": "redshift",
    "z_hel": "heliocentric redshift",
    "m": "-2.5 log10(x0), or the table's own distance modulus (mag)",
    "bias": "distance bias at this redshift, to be subtracted from m (mag)",
    "x1": "SALT2 stretch",
    "c": "SALT2 colour",
    "var_m": "variance of m, peculiar velocity included (mag^2)",
    "var_x1": "variance of x1",
    "var_c": "variance of c",
    "cov_m_x1": "covariance of m and x1",
    "cov_m_c": "covariance of m and c",
    "cov_x1_c": "covariance of x1 and c",
}


@dataclass(frozen=True)
class Pool:
    """A survey's objects after cuts, covariance repair and the bias curve.

    Attributes
    ----------
    objects
        One row per object, the anchor first, otherwise in the order of the input: `id` (text),
        `class` (categorical; missing where the truth is unknown; Ia for the anchor) and `COLUMNS`.
    anchor_size
        The number of leading rows that are the anchor.
    has_distances
        The table held finished distances: `m` and `var_m` are the modulus and its whole variance,
        and the stretch and colour columns are zero.
    population
        Relative numbers of each class in the survey, which need not be the pool's own.
    classifiers
        For each mock classifier, the chance that each class is called Ia.
    submitted
        Objects of each class before the light-curve fit, where known, on the scale of `population`.
    emulated
        The objects come from a statistical model, not from fits.
    borrowed
        For emulated classes with too few real rows, what stands in for them.
    lost
        Objects removed in preparation, by reason.
    notes
        What a user should know about how the table was read, one sentence each.
    """

    objects: "pd.DataFrame"
    anchor_size: int = 0
    has_distances: bool = False
    population: dict[str, float] = field(default_factory=dict)
    classifiers: dict[str, dict[str, float]] = field(default_factory=dict)
    submitted: dict[str, int] = field(default_factory=dict)
    emulated: bool = False
    borrowed: dict[str, str] = field(default_factory=dict)
    lost: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def counts(self) -> dict[str, int]:
        """Objects of each class that can be drawn, so without the anchor, commonest first."""
        counts = self.objects["class"].iloc[self.anchor_size :].value_counts()
        return {str(name): int(count) for name, count in counts.items() if count}
