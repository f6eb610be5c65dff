"""Draw one cell of a sweep again, to look at its objects."""

import os
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from sweep.analysis.analyser import Analyser
from sweep.errors import SweepError
from sweep.experiments.contamination import Contamination
from sweep.experiments.stored import StoredExperiment, choose_label
from sweep.pools.classes import class_name
from sweep.pools.pool import anchor_size_for
from sweep.store.cube import source_of


def hubble_diagram(
    cube_path: str | os.PathLike[str] | xr.DataTree | xr.Dataset,
    *,
    analysis: str | None = None,
    survey: str | None = None,
    contaminant: str | None = None,
    rate: float | None = None,
    classifier: str | None = None,
    sample_size: int | None = None,
    trial: int = 0,
) -> pd.DataFrame:
    """The standardized distances of one cell's objects, the anchor first.

    The cube may be a path, or open. Name a contaminated case by `contaminant` and `rate`, or a baseline
    by `classifier`. A label may be left out where the cube has only one.

    Returns
    -------
    pandas.DataFrame
        `id`, `class`, `z`, `z_hel`, `mu`, `mu_err` and, but for the anchor, any `mu_true` (mag), without any
        objects that the analysis cut. `constrain` takes it as it is.
    """
    if isinstance(cube_path, str | os.PathLike):
        sweep = StoredExperiment(cube_path)
    else:
        sweep = StoredExperiment(source_of(cube_path), cube_path.attrs)
    design = sweep.design
    analysis = choose_label("analysis", analysis and str(analysis).lower(), list(sweep.analyses))
    survey = choose_label("survey", survey and str(survey).lower(), design.surveys)
    size = choose_label("sample_size", sample_size, design.sample_sizes)
    if classifier is None:
        name = contaminant and class_name(str(contaminant), design.contaminants)
        label: tuple[Any, ...] = (
            choose_label("contaminant", name, design.contaminants),
            choose_label("rate", rate, design.rates),
        )
    elif contaminant is None and rate is None:
        label = (choose_label("classifier", classifier, design.classifiers),)
    else:
        raise SweepError("name a cell by contaminant and rate, or by classifier, not both")
    if trial != int(trial) or trial < 0:
        raise SweepError(f"trial must be a whole number from 0, not {trial!r}")
    labels = [case.label for case in design.cases(survey, size)]
    if label not in labels:
        raise SweepError(f"the {survey} pool cannot supply {size} objects for the case {label}")

    pool = sweep.corrected(survey)[analysis]
    rows = Contamination(design, survey, size, pool.members).rows(label, int(trial))
    anchor_size = anchor_size_for(pool.description, size)
    sample = pool.take(rows, anchor_size)
    columns = Analyser(sample).hubble_diagram(np.arange(rows.size))[1]
    kept = columns.pop("row")
    classes = np.array(sample.classes, object)[sample.columns["class_code"][kept]]
    columns["z_hel"] = sample.columns["z_hel"][kept]
    if not sample.analysis.has_papers_model:  # which took this out, whereas `mu_true` has it in
        columns["mu"] = columns["mu"] + 5 * np.log10((1 + columns["z_hel"]) / (1 + columns["z"]))
    if "mu_true" in sample.columns:
        # `constrain` centres a prior by these, as the sweep did: without the anchor, another simulation.
        columns["mu_true"] = np.where(kept < anchor_size, np.nan, sample.columns["mu_true"][kept])
    diagram = pd.DataFrame({"id": sample.columns["id"][kept].astype(object), "class": classes} | columns)
    return diagram[~diagram.pop("outlier")].reset_index(drop=True)
