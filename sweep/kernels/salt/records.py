"""What the fitter's kernels pass around: the model's tables, and the working space for one light curve."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:  # whoever only makes the tables need not import Numba
    from sweep.kernels.compiler import Floats, Ints

Records = NDArray[np.void]

#: Wavelengths in each band at which colour and dust are evaluated.
NODES = 8
#: Spacing of the tables in ln(rest wavelength), and of the colour law's finer grid.
STEP, FINE_STEP = 0.005, 0.001
#: Spacing of the errors in rest wavelength (Angstrom). It is SALT3's own, and that has sharp steps.
ERROR_STEP = 10.0
#: The parameters, in order. The amplitude is ln(x0).
T0, AMPLITUDE, X1, COLOUR = range(4)


def floats(*fields: str) -> np.dtype:
    """A record type whose fields are all float64."""
    return np.dtype([(field, np.float64) for field in fields], align=True)


#: At one point: the model's second derivatives, and the two templates without colour or dust.
_TERMS = floats("t0_t0", "t0_x1", "t0_c", "x1_c", "c_c", "template_0", "template_1")


class Bands(NamedTuple):
    """A model seen through B bands, at W values of a band's mean rest wavelength and P phases.

    Attributes
    ----------
    flux
        (B, W, P, 2 NODES): the nodes' shares of templates 0 and 1, at zero point 0 and x0 = 1.
    node_wave, dust
        (B, NODES): ln(observed wavelength) of each node, and ln(flux) lost there per unit of E(B-V).
    wave, mean_dust
        (B,): the same two at the band's mean wavelength.
    shifts
        (B, 2): the range of ln(1+z) over which each band is fitted.
    unit
        (B,): converts `flux` to the band's mean of a template, for SALT3's absolute variances.
    added_variance
        (B,): relative variance that the model adds at the band's observed wavelength.
    """

    flux: NDArray[np.float32]
    node_wave: Floats
    dust: Floats
    wave: Floats
    mean_dust: Floats
    shifts: Floats
    unit: Floats
    added_variance: Floats


class Templates(NamedTuple):
    """A model's tables.

    Attributes
    ----------
    bands
        Those that depend on the band.
    errors
        (wavelengths, 4, Q): the variances of the two templates, their covariance, and a scale for all three.
    dispersion, added_variance
        (wavelengths,): the colour dispersion, which all points in a band share, and relative variance
        that the model adds to each point's.
    least_variance
        The floor of the model's relative variance.
    colour_law
        ln(flux) lost per unit of c, from `fine_start` in steps of `FINE_STEP`.
    colour_offset
        The c at which the colour law has no effect.
    start, fine_start
        ln(rest wavelength) at the first entry of `bands.flux`, and of `colour_law`.
    error_start
        The first rest wavelength of `errors`, `dispersion` and `added_variance` (Angstrom).
    phase_start, phase_step, error_phase_start, error_phase_step
        The grids of P and of Q, in rest-frame days.
    relative
        Whether the variances are relative to template 0, as SALT2's are.
    """

    bands: Bands
    errors: NDArray[np.float32]
    dispersion: Floats
    added_variance: Floats
    least_variance: float
    colour_law: Floats
    colour_offset: float
    start: float
    fine_start: float
    error_start: float
    phase_start: float
    phase_step: float
    error_phase_start: float
    error_phase_step: float
    relative: bool

    def of_bands(self, positions: Ints) -> Templates:
        """The tables of some of the bands, in the order given."""
        return self._replace(bands=Bands._make(table[positions] for table in self.bands))


class Curve(NamedTuple):
    """Working space for one object, reused for the next. It has up to N points, in order of time.

    Attributes
    ----------
    time, band, flux, variance
        (N,): rest-frame days from the object's first point; fluxes and their variances at zero point 0.
    slope
        (N, 4): the model's derivative in each parameter. That in the amplitude is the model itself.
    terms
        (N,): the rest of what `evaluate` finds at each point.
    weight, lever, shared, tilt
        (N,), (N,), (B,) and (B,). The inverse covariance is diag(weight), less shared * outer(lever, lever)
        within each band, less outer(tilt * lever, tilt * lever) across all bands.
    lever_slope, lever_residual
        (B, 4) and (B,): sums of those products over each band's points.
    used
        (B,): whether each band is fitted.
    table, errors, dispersion, added_variance
        (B, P, 2 NODES), (B, 4, Q), (B,) and (B,): the `Templates` at the object's redshift.
    dust_error
        (B,): the fractional error in flux that the error of E(B-V) causes.
    colour_law, dimming, gain
        (B, NODES): the colour law; -ln of the flux that dust and redshift leave; and the flux factor in all.
    """

    time: Floats
    band: Ints
    flux: Floats
    variance: Floats
    slope: Floats
    terms: Records
    weight: Floats
    lever: Floats
    shared: Floats
    tilt: Floats
    lever_slope: Floats
    lever_residual: Floats
    used: NDArray[np.bool_]
    table: Floats
    errors: Floats
    dispersion: Floats
    added_variance: Floats
    dust_error: Floats
    colour_law: Floats
    dimming: Floats
    gain: Floats

    @classmethod
    def empty(cls, templates: Templates, points: int) -> Curve:
        """Room for a light curve of up to `points` points."""
        bands, _, phases, _ = templates.bands.flux.shape
        shapes = (
            (points, ("time", "flux", "variance", "weight", "lever")),
            (bands, ("shared", "tilt", "lever_residual", "dispersion", "added_variance", "dust_error")),
            ((bands, NODES), ("colour_law", "dimming", "gain")),
        )
        return cls(
            band=np.empty(points, np.int64),
            slope=np.empty((points, 4)),
            terms=np.empty(points, _TERMS),
            lever_slope=np.empty((bands, 4)),
            used=np.empty(bands, bool),
            table=np.empty((bands, phases, 2 * NODES)),
            errors=np.empty((bands, *templates.errors.shape[1:])),
            **{name: np.empty(shape) for shape, names in shapes for name in names},
        )


class NormalEquations(NamedTuple):
    """Half the derivatives of chi2 in the four parameters.

    Attributes
    ----------
    gauss_newton, exact
        (4, 4): two curvatures, as lower triangles. Exact means in x0, not its logarithm: at a minimum
        the two agree.
    downhill
        (4,): minus the gradient.
    """

    gauss_newton: Floats
    exact: Floats
    downhill: Floats


class Estimate(NamedTuple):
    """The parameters, shape (4,), and their covariance, shape (4, 4)."""

    theta: Floats
    covariance: Floats


class Solver(NamedTuple):
    """Working space for the minimizer.

    Attributes
    ----------
    here, there
        The normal equations at the best point so far, and at the trial point.
    factor
        (4, 4): a Cholesky factor.
    step, trial, before
        (4,): a step, the point it leads to, and the point at which the covariance was fixed.
    best, rival
        The estimate, and another solution.
    seen
        The `chi2` and `t0` of the latest minima that this object's starts have come to.
    duel
        Under the covariance of `best`, then of `rival`: its `own_chi2`, the `other_chi2`, and its
        `log_determinant`.
    """

    here: NormalEquations
    there: NormalEquations
    factor: Floats
    step: Floats
    trial: Floats
    before: Floats
    best: Estimate
    rival: Estimate
    seen: Records
    duel: Records

    @classmethod
    def empty(cls) -> Solver:
        """Room for one fit at a time."""
        here, there = (NormalEquations(np.empty((4, 4)), np.empty((4, 4)), np.empty(4)) for _ in range(2))
        best, rival = (Estimate(np.empty(4), np.empty((4, 4))) for _ in range(2))
        return cls(
            here=here,
            there=there,
            factor=np.empty((4, 4)),
            step=np.empty(4),
            trial=np.empty(4),
            before=np.empty(4),
            best=best,
            rival=rival,
            seen=np.empty(4, floats("chi2", "t0")),
            duel=np.empty(2, floats("own_chi2", "other_chi2", "log_determinant")),
        )
