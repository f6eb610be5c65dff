"""One sample from its rows to its constraints on w: the step that every interface shares."""

from typing import NamedTuple

import numpy as np

from sweep.kernels.compiler import Floats, Ints, helper, kernel
from sweep.kernels.density import Scratch, Summary, expectation, summarize
from sweep.kernels.divergence import divergence
from sweep.kernels.likelihood import M_ZERO, cubic_of, fisher_std, misfit, reduce_sample
from sweep.kernels.marginal import LOG_P, OM_GIVEN_W, OM_VARIANCE, Prior, marginalize
from sweep.kernels.model import Model, set_cosmology
from sweep.kernels.sample import BINS, HELIO, KEEP, Sample, T, load, span
from sweep.kernels.standardize import (
    ALPHA_START,
    BETA_START,
    SIGINT_START,
    Bounds,
    Nuisance,
    degrees_of_freedom,
    residual,
    standardize,
    variance,
)

#: What `analyse` writes, in order. The last four are left to `compare`.
RESULTS = (
    *("w_mean", "w_std", "om_mean", "om_std", "wfit_w", "wfit_std", "fisher_std"),
    *("alpha", "beta", "sigint", "chi2", "dof", "chi2_dof", "n_cut", "flags"),
    *("delta_w", "delta_fm", "kld", "emd"),
)
W_MEAN, W_STD, OM_MEAN, OM_STD, WFIT_W, WFIT_STD, FISHER_STD = range(7)
ALPHA, BETA, SIGINT, CHI2, DOF, CHI2_DOF, N_CUT, FLAGS, DELTA_W, DELTA_FM, KLD, EMD = range(7, len(RESULTS))

#: The bits of `flags`, lowest first.
FLAG_NAMES = ("alpha_at_bound", "beta_at_bound", "not_converged", "at_prior_edge", "unresolved", "no_sample")
ALPHA_AT_BOUND, BETA_AT_BOUND, NOT_CONVERGED, AT_PRIOR_EDGE, UNRESOLVED, NO_SAMPLE = (
    1 << n for n in range(6)
)

# For this many rounds an object that was cut may return. After that the cut only grows, so it ends.
_FORGIVING_ROUNDS = 10


class Workspace(NamedTuple):
    """The settings, tables and scratch arrays of one thread."""

    sample: Sample
    model: Model
    scratch: Scratch
    objects: Floats
    binned: Floats
    profile: Floats
    bounds: Bounds
    prior: Prior
    outlier_sigma: float  # infinite for no cut


@kernel
def analyse(space: Workspace, rows: Floats, index: Ints, result: Floats, log_p: Floats) -> None:
    """Standardize `rows[index]` and constrain w.

    Writes `RESULTS` to `result`, and to `log_p` the normalized log posterior on `space.model.w`.
    An empty sample gives NaN, with the flag NO_SAMPLE.
    """
    sample, model, scratch, objects, binned, profile, bounds, prior, outlier_sigma = space
    result[:] = np.nan
    log_p[:] = np.nan
    load(sample, rows, index)
    w, start = model.w, Nuisance(ALPHA_START, BETA_START, SIGINT_START)
    at, first, last, rounds = start, np.int64(0), np.int64(w.size), 0
    while True:
        result[N_CUT], result[FLAGS] = index.size - sample.kept.sum(), NO_SAMPLE
        if result[N_CUT] == index.size:
            return
        at, converged = standardize(sample, bounds, at)
        chi2, mean_offset = reduce_sample(sample, model, at, objects, binned)
        posterior, om, om_std, low, high = _constrain(objects, model, prior, first, last, profile, scratch)
        if outlier_sigma == np.inf:
            break
        set_cosmology(model, posterior.mean, om)
        weights, total, _ = misfit(objects, model.cubics)
        offset = mean_offset + total / weights
        changed = _cut(sample, at, model.cubics, offset, outlier_sigma, rounds < _FORGIVING_ROUNDS)
        if changed == 0:
            break
        first, last = _core(profile[LOG_P], low, high)
        at, rounds = start if changed > 0.01 * index.size else at, rounds + 1
    if high - low < w.size:
        posterior, om, om_std, low, high = _constrain(
            objects, model, prior, np.int64(0), np.int64(w.size), profile, scratch
        )
    for node in range(w.size):
        # Rounded as the cube stores it, so that KLD and EMD can be recomputed exactly.
        log_p[node] = np.float32(profile[LOG_P, node] - posterior.log_norm)
    first, last = _core(profile[LOG_P], low, high)
    wfit = _constrain(binned, model, prior, first, last, profile, scratch)[0]

    dof = degrees_of_freedom(sample, bounds)
    result[W_MEAN], result[W_STD], result[OM_MEAN], result[OM_STD] = posterior.mean, posterior.std, om, om_std
    result[WFIT_W], result[WFIT_STD], result[FISHER_STD] = (
        wfit.mean,
        wfit.std,
        fisher_std(objects, model, prior.std),
    )
    result[ALPHA], result[BETA], result[SIGINT] = at
    result[CHI2], result[DOF], result[CHI2_DOF] = chi2, dof, chi2 / dof if dof > 0 else np.nan
    result[FLAGS] = (
        ALPHA_AT_BOUND * _at_bound(at.alpha, bounds.alpha)
        + BETA_AT_BOUND * _at_bound(at.beta, bounds.beta)
        + NOT_CONVERGED * (not converged)
        + AT_PRIOR_EDGE * (posterior.at_edge or wfit.at_edge or min(om, 1 - om) < 2 * om_std)
        + UNRESOLVED * (posterior.unresolved or wfit.unresolved)
    )


@helper
def _at_bound(value: float, ends: tuple[float, float]) -> bool:
    return ends[0] < ends[1] and min(value - ends[0], ends[1] - value) < 1e-9


@helper
def _core(log_p: Floats, first: int, last: int) -> tuple[np.int64, np.int64]:
    """The nodes, among these, that hold a posterior's mass, and a margin for the spline."""
    peak = -np.inf
    for node in range(first, last):
        peak = max(peak, log_p[node])
    while first < last - 1 and log_p[first] < peak - 30:
        first += 1
    while first < last - 1 and log_p[last - 1] < peak - 30:
        last -= 1
    return np.int64(max(first - 4, 0)), np.int64(min(last + 4, log_p.size))


@helper
def _constrain(
    sums: Floats,
    model: Model,
    prior: Prior,
    first: np.int64,
    last: np.int64,
    profile: Floats,
    scratch: Scratch,
) -> tuple[Summary, float, float, int, int]:
    """The posterior of w and the mean and width of Om, from nodes first:last, or all if those are too few.

    Also returns the nodes that were used.
    """
    low, high, nodes = int(first), int(last), model.w.size
    while True:
        marginalize(sums, model, prior, low, high, profile)
        needed = _core(profile[LOG_P], low, high)
        if needed[0] + 2 >= low and needed[1] - 2 <= high:
            break
        low, high = 0, nodes
    w = model.w[low:high]
    summary = summarize(w, profile[LOG_P, low:high], scratch)
    shift, square = expectation(w, profile[OM_GIVEN_W, low:high], prior.mean, scratch, summary.tiles)
    within = expectation(w, profile[OM_VARIANCE, low:high], 0.0, scratch, summary.tiles)[0]
    om = min(max(prior.mean + shift, 0.0), 1.0)
    return summary, om, np.sqrt(max(within + square - shift**2, 0.0)), low, high


@helper
def _cut(sample: Sample, at: Nuisance, cubics: Floats, offset: float, sigmas: float, forgiving: bool) -> int:
    """Keep the objects within `sigmas` of a cosmology. Returns how many changed sides."""
    data, changed = sample.data, 0.0
    for b in range(BINS):
        a, kept, first = cubic_of(cubics, b), 0.0, span(sample, b)[0]
        for i in range(first, first + np.uint64(sample.filled[b])):
            t = data[T, i]
            r = residual(data, i, at) + data[HELIO, i] - offset - (a[0] + t * (a[1] + t * (a[2] + t * a[3])))
            keep = (r * r <= sigmas**2 * variance(data, i, at)) * (1.0 if forgiving else data[KEEP, i])
            changed, kept = changed + abs(keep - data[KEEP, i]), kept + keep
            data[KEEP, i] = keep
        sample.kept[b] = int(kept)
    return int(changed)


@kernel
def compare(space: Workspace, result0: Floats, log_p0: Floats, result: Floats, log_p: Floats) -> None:
    """Complete `result` with its distance from a reference sample's."""
    result[DELTA_W] = result[W_MEAN] - result0[W_MEAN]
    result[DELTA_FM] = (result0[FISHER_STD] / result[FISHER_STD]) ** 2 - 1
    result[KLD], result[EMD] = divergence(space.model.w, log_p0, log_p, space.scratch)


@kernel
def distances(space: Workspace, result: Floats) -> tuple[Floats, Floats, Floats]:
    """For the sample last analysed, in the order of its index: mu - mu_ref, its error, and 1 if kept."""
    sample, at = space.sample, Nuisance(result[ALPHA], result[BETA], result[SIGINT])
    mean_offset = reduce_sample(sample, space.model, at, space.objects, space.binned)[1]
    out = np.empty((3, sample.filled.sum()))
    for n in range(out.shape[1]):
        i = np.uint64(sample.slot[n])
        out[0, n] = residual(sample.data, i, at) + sample.data[HELIO, i] - mean_offset
        out[1, n], out[2, n] = np.sqrt(variance(sample.data, i, at)), sample.data[KEEP, i]
    return out[0], out[1], out[2]


@kernel
def log_probability(sums: Floats, model: Model, prior: Prior, points: Floats) -> Floats:
    """The log posterior of Table 2, up to a constant, at points (w, Om, M) of shape (n, 3)."""
    out = np.full(points.shape[0], -np.inf)
    for n in range(points.shape[0]):
        w, om, offset = points[n, 0], points[n, 1], points[n, 2] - M_ZERO
        if model.w[0] <= w <= model.w[-1] and 0.0 <= om <= 1.0:
            set_cosmology(model, w, om)
            weights, first, second = misfit(sums, model.cubics)
            out[n] = -0.5 * (
                second - 2 * offset * first + weights * offset**2 + ((om - prior.mean) / prior.std) ** 2
            )
    return out
