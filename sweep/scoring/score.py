"""Score classifiers by what they do to w: join their predictions to a pool, lay out the cube, and fill it.

| Group | Dimensions | Variables |
|---|---|---|
| root | `analysis`, `classifier`, `threshold`, `trial` | The cells, with a sweep's results |
| root | `classifier`, `threshold`, `trial` | The counts: `selected`, `tp`, `fom3` and so on |
| root | `trial` | `done` |
| `reference` | `analysis`, `trial` | The cells of the draw's true Ia, or of the consensus |
| `predictions` | `object`, `classifier` | `probability`, NaN for the anchor |
| `pools` | `object` | The anchor and the scored objects, prepared |

Counts leave out the anchor, and come before an analysis's cuts. With true classes, `delta_w_resampled`,
`w_std_resampled` and `fom3_resampled` (for w0-wa also those of `delta_wa`, `wa_std` and `w_wa_corr`) hold
the bootstrap, and are NaN from trial 200 on. Without them there are no `tp` to `fom3`, and the table's own
results are `w_mean_observed`, `w_std_observed`, `delta_w_observed`, `n_cut_observed` and
`selected_observed`. The attribute `design` says what a trial draws, with any warnings.
`sweep.metrics.delta_w`, `delta_fm`, `kld` and `emd` recompute the stored values against `reference`.
"""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
import zarr

from sweep.analysis.corrected import CorrectedPool
from sweep.analysis.corrections import correct
from sweep.errors import SweepError, UnsupportedAnalysisError
from sweep.experiments.contest import PREDICTIONS, REFERENCE, USUAL_THRESHOLD, ClassifierContest
from sweep.experiments.draws import ROOT
from sweep.experiments.fill import fill
from sweep.experiments.layout import COUNTS, MAX_CASES, Arrays, Contents, block_length, fixed_arrays
from sweep.experiments.runner import Runner, run_block
from sweep.kernels.compiler import Floats
from sweep.progress import log
from sweep.scoring.catalogue import Catalogue, PoolSource, Scored, refuse_lcdm, split_settings
from sweep.scoring.join import join
from sweep.scoring.settings import ANALYSES, THRESHOLDS, Scoring
from sweep.spec import MAX_SAMPLE_SIZE, Analyses, Cluster
from sweep.spec.analysis import METHODS, POOL_CUTS, PRESETS
from sweep.store.cube import open_cube
from sweep.store.identity import content_hash, flatten
from sweep.store.layout import Group, Layout
from sweep.store.migrations import FORMAT_1_ANALYSES
from sweep.store.stored import NoRecordError, StoredCube
from sweep.store.temporary import cube_path
from sweep.store.writing import open_store

if TYPE_CHECKING:
    from distributed import Client

MAX_BLOCK = 1024
_OBJECTS_PER_BLOCK = 50_000_000  # a second or two of work

_OBSERVED = ("w_mean", "w_std", "delta_w", "n_cut", "selected")


def score(
    pool: PoolSource,
    *predictions: Any,
    out: str | os.PathLike[str] | None = None,
    column: str | Sequence[str] | None = None,
    ia_label: str | int | None = None,
    thresholds: Sequence[float] | None = None,
    trials: int = 100,
    sample_size: int | None = None,
    seed: int = 0,
    analysis: Mapping[str, Any] | None = None,
    analyses: Sequence[str] | Mapping[str, Mapping[str, Any]] | None = None,
    cluster: Cluster | Mapping[str, Any] | None = None,
    client: "Client | None" = None,
    **settings: Any,
) -> xr.DataTree:
    """Measure what each classifier, at each threshold, does to w.

    Each trial draws one population from the objects that all the classifiers score, and compares each
    selection with that draw's true Ia. If the pool has no true classes, each trial is a bootstrap
    resample of it, and the comparison is with the classifiers' consensus. The same call again resumes,
    and more `trials` extend the cube, whose own `thresholds` and `analyses` are then the defaults.

    Parameters
    ----------
    pool
        A table of fits or distances, as a path or a DataFrame; or "builtin:ddf" or "builtin:wfd".
    *predictions
        Tables (paths or DataFrames) with an ID column; arrays with one value for each row of the pool;
        Series indexed by ID or as the pool is; or a dict of these by name. They hold probabilities of
        being a Ia, or hard labels. Default: the pool's own PROB_ columns.
    out
        The Zarr store to write. Default: a temporary one, which lasts until Python exits.
    column
        The tables' column or columns to score, where more than one could be meant; "*" takes all.
    ia_label
        The hard label that means Ia, if it is neither a name such as "SNIa" nor 1 beside 0.
    thresholds
        An object is selected if its probability is at least the threshold. Default: 0 to 0.9 in tenths,
        0.95, 0.98 and 0.99.
    sample_size
        The true Ia in one draw. Default: 3000, or as many as the scored objects allow.
    analysis, analyses
        A spec's ``[analysis]`` and ``[analyses]``, which may be a list of presets. Default: those of
        "paper", "clipped" and "beams" that the table can support, or the one that `preset` names.
    cluster, client
        Where to run: the keys of a spec's ``[cluster]`` table, or a Dask client. Default: this machine.
    **settings
        Keys of a spec's survey (`anchor`, `bias`, `classes`, `field`, ...) and of an analysis, which
        beat a preset's. `outlier_sigma` and `beams` are for the analyses that use them, if any do.
        No anchor is added unless given, except to a built-in pool.

    Returns
    -------
    xarray.DataTree
        The cube, lazily; docs/scoring.md describes it. `sweep.scoring.ranking.leaderboard` ranks it.
    """
    where = cluster if isinstance(cluster, Cluster) else Cluster(**cluster or {})
    out = cube_path(out, where)
    usual_thresholds, usual_analyses = _defaults(out)
    thresholds = usual_thresholds if thresholds is None else thresholds
    scoring = Scoring(
        seed=seed, trials=trials, sample_size=sample_size, thresholds=np.ravel(thresholds).tolist()
    )
    keywords = {key: value for key, value in settings.items() if value is not None}
    if not isinstance(analysis, Mapping | None):
        raise SweepError(f"analysis takes a dict of keys; name presets in analyses, as in [{analysis!r}]")
    settings = dict(analysis or {}) | keywords
    stated = settings if analyses is None else keywords  # a table shares these only with named analyses
    methods = {key: settings.pop(key) for key in METHODS if stated.get(key) is not None}
    shared = split_settings(settings)[1]
    by_default = analyses is None and shared.preset == "paper"
    if analyses is None:
        analyses = usual_analyses if by_default else {shared.preset: shared.given()}
    chosen = Analyses(analysis=shared).replace(analyses=analyses)
    if not chosen.analyses:
        raise SweepError("analyses: the list is empty")
    chosen = _over_presets(chosen, keywords).override(**methods)
    refuse_lcdm(*chosen.by_name().values())
    catalogue = Catalogue(pool, settings, refit=all(each.needs_fits for each in chosen.by_name().values()))
    classifiers = join(catalogue, predictions, column, ia_label)
    if len(classifiers) * len(scoring.thresholds) > MAX_CASES:
        raise SweepError(
            f"{len(classifiers)} classifiers at {len(scoring.thresholds)} thresholds: "
            f"the limit is {MAX_CASES} cases"
        )
    corrected, left_out = _supported(catalogue, chosen, by_default)
    contents = Contents(chosen.choose(list(corrected)))
    identity = {
        "kind": "scores",
        "the list of classifiers": list(classifiers),
        **flatten(scoring, skip=("trials",)),
        **catalogue.identity(),
        **contents.identity(),
        **{f"the predictions of {name}": content_hash(pd.DataFrame(p)) for name, p in classifiers.items()},
    }

    def layout(version: int) -> Layout:
        """The one bias curve of format 1 is that of `paper`, with the anchor pooled."""
        pools = corrected
        if version == 1:
            pooled = replace(catalogue.pool, papers_curve=True)
            pools = {name: correct(pooled, each.analysis) for name, each in corrected.items()}
        return _layout(catalogue, classifiers, scoring, contents, identity, pools, left_out)

    with open_store(out, identity, trials, layout, run_block) as store:
        fill(store, trials, run_block, where, client)
    return open_cube(out)


def _defaults(out: str | os.PathLike[str]) -> tuple[Sequence[float], Sequence[str]]:
    """The thresholds and presets of the cube to resume, which another release may have had as defaults."""
    try:
        stored = json.loads(StoredCube(out).attrs["spec"])
        return stored["thresholds"], [name for name in stored["analyses"] if name in PRESETS] or ANALYSES
    except NoRecordError:  # only format 1 can lose its description
        with suppress(OSError, ValueError):
            return np.asarray(zarr.open_array(Path(out, "threshold"), mode="r")).tolist(), FORMAT_1_ANALYSES
    except (SweepError, KeyError):  # no scores are there; `open_store` refuses anything else
        pass
    return THRESHOLDS, ANALYSES


def _over_presets(chosen: Analyses, keywords: Mapping[str, Any]) -> Analyses:
    """Let keywords beat the presets, as in `constrain`, though not an analysis's own keys."""
    stated = keywords.keys() - {*METHODS, *POOL_CUTS}
    tables = {
        name: {key: keywords[key] for key in PRESETS[each.preset] if key in stated} | chosen.analyses[name]
        for name, each in chosen.by_name().items()
    }
    return chosen.replace(analyses=tables)


def _supported(
    catalogue: Catalogue, chosen: Analyses, by_default: bool
) -> tuple[dict[str, CorrectedPool], list[str]]:
    """The pool under each analysis, and why any that nobody asked for is left out."""
    corrected, reasons = {}, []
    for name, analysis in chosen.by_name().items():
        try:
            corrected[name] = correct(catalogue.pool, analysis)
        except UnsupportedAnalysisError as error:
            if not (by_default and corrected):
                raise
            reasons.append(f"The {name} analysis is left out: {error}.")
    return corrected, reasons


def _layout(
    catalogue: Catalogue,
    classifiers: Mapping[str, Floats],
    scoring: Scoring,
    contents: Contents,
    identity: Mapping[str, Any],
    corrected: Mapping[str, CorrectedPool],
    left_out: list[str],
) -> Layout:
    probabilities = catalogue.on_objects(np.column_stack(list(classifiers.values())))
    scored = catalogue.scored(~np.isnan(probabilities).any(axis=1))
    design, size = _design(catalogue, scored, scoring)
    design["notes"] += _doubts(catalogue, list(classifiers), probabilities, scored) + left_out
    for note in design["notes"]:
        log.warning(f"{catalogue.name}: {note}")

    kept = np.concatenate([scored.anchor, scored.judged])
    pools = [pool.take(kept, scored.anchor.size) for pool in corrected.values()]
    for name, pool in corrected.items():
        design["notes"] += [f"{name} analysis: {note}" for note in pool.derived["notes"]]
    probabilities = probabilities[kept]
    probabilities[: scored.anchor.size] = np.nan

    named: dict[str, Any] = {"classifier": np.array(list(classifiers), object)}
    axes, truth = named | {"threshold": scoring.thresholds}, catalogue.has_truth
    observed = {} if truth else _observed(catalogue.name, design, pools, probabilities)
    groups = {
        ROOT: contents.cells(
            axes, observed.get(ROOT, {}), COUNTS if truth else ["selected"], resampled=truth
        ),
        REFERENCE: contents.cells({}, observed.get(REFERENCE, {})),
        PREDICTIONS: Group(fixed_arrays(named, {"probability": (["object", "classifier"], probabilities)})),
        **contents.pools({catalogue.name.lower(): pools}),
    }
    spec = {key: value for key, value in scoring if key != "trials"} | {"survey": catalogue.survey}
    work = len(pools) * (1 + len(classifiers) * len(scoring.thresholds)) * max(size, 1000)
    block = block_length(_OBJECTS_PER_BLOCK / work, MAX_BLOCK)
    return Layout(groups, (), block, contents.attrs("scores", spec, design, identity))


def _design(catalogue: Catalogue, scored: Scored, scoring: Scoring) -> tuple[dict[str, Any], int]:
    """The cube's record of what a trial draws, and the most objects in one."""
    design: dict[str, Any] = {
        "pool": catalogue.name,
        "seed": scoring.seed,
        "thresholds": scoring.thresholds,
        "anchor_size": scored.anchor.size,
        "scored": scored.judged.size,
        "has_distances": catalogue.pool.has_distances,
        "emulated": catalogue.pool.emulated,
        "corrected": catalogue.survey.bias is not False,
        "counts": None,
        "notes": list(scored.notes),
    }
    if catalogue.has_truth:
        population, notes = catalogue.population(scored, scoring)
        design |= {"counts": population.counts, "pool_fraction": population.pool_fraction}
        design["notes"] += notes
        return design, population.largest
    if scoring.sample_size or catalogue.survey.population:
        raise SweepError(
            f"{catalogue.name}: a sample size or a population needs true classes, and there are none"
        )
    if scored.judged.size > MAX_SAMPLE_SIZE:
        raise SweepError(
            f"{catalogue.name}: without true classes the limit is {MAX_SAMPLE_SIZE:,} scored objects"
        )
    return design, scored.anchor.size + scored.judged.size


def _doubts(catalogue: Catalogue, names: list[str], probabilities: Floats, scored: Scored) -> list[str]:
    """Warnings about classifiers that seem to have been read the wrong way round."""
    is_ia, judged = catalogue.is_ia[scored.judged], probabilities[scored.judged]
    if not catalogue.has_truth or is_ia.all() or not is_ia.any():
        return []
    gaps = judged[is_ia].mean(axis=0) - judged[~is_ia].mean(axis=0)
    return [
        f"{name} scores Ia lower than other classes. Is it the probability of not being a Ia?"
        for name, gap in zip(names, gaps, strict=True)
        if gap < -0.1
    ]


def _observed(
    name: str, design: Mapping[str, Any], pools: Sequence[CorrectedPool], probabilities: Floats
) -> dict[str, Arrays]:
    """For a table without classes, each group's results of that table itself."""
    if not (probabilities.mean(axis=1) >= USUAL_THRESHOLD).any():
        raise SweepError(
            f"{name}: no object's mean probability reaches {USUAL_THRESHOLD}, so there is no reference sample"
        )
    found = Runner(pools).run(ClassifierContest(design, probabilities, {}, {}).as_observed, range(1))
    axes = {ROOT: ["analysis", "classifier", "threshold"], REFERENCE: ["analysis"]}
    return {
        group: {
            f"{key}_observed": (axes[group][key in COUNTS :], arrays[key][..., 0].astype(float))
            for key in _OBSERVED
            if key in arrays
        }
        for group, arrays in found.items()
    }
