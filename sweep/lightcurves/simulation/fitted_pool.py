"""A simulation as a source of batches for the fitter, so that its photometry never reaches a disk."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from sweep.engine.runner import Map
from sweep.kernels.salt.records import Templates
from sweep.lightcurves.batch import Batch
from sweep.lightcurves.checkpoints import Checkpoints, pack, unpack
from sweep.lightcurves.fit_batch import Cuts, fit_batch
from sweep.lightcurves.job import make_pool
from sweep.lightcurves.models import DEFAULT_MODEL
from sweep.lightcurves.readers.metadata import describe
from sweep.lightcurves.results import Fits
from sweep.lightcurves.simulation.batches import Counts, Quota, add_counts, first_id, simulate_batch
from sweep.lightcurves.simulation.plan import plan_batches, run_batches
from sweep.lightcurves.simulation.survey import Survey
from sweep.lightcurves.templates import TemplateBank

if TYPE_CHECKING:
    from distributed import Client

POOL = "pool.parquet"
#: A fit is on the disk twice for a moment: in its batch, and in the pool or among the failures.
_BYTES_PER_OBJECT = 700


def fit_as_simulated(
    survey: Survey, model: Any, out: Path, *, overwrite: bool, client: "Client | None"
) -> Fits:
    """Simulate and fit each batch in one task, and gather the pool as `fit_lightcurves` does."""
    settings = survey.spec.fit
    cuts = Cuts(**settings.model_dump(include=set(Cuts.model_fields)))
    bank = TemplateBank(model or DEFAULT_MODEL, cuts.wave_range)
    return make_pool(
        _SimulatedLightCurves(survey, bank),
        bank,
        cuts,
        out=out,
        anchor=settings.anchor,
        overwrite=overwrite,
        cluster=survey.spec.cluster,
        client=client,
        any_magnitude=True,
    )


class _SimulatedLightCurves:
    """The `Source` that `make_pool` takes."""

    def __init__(self, survey: Survey, bank: TemplateBank) -> None:
        self._survey, self._bank, self._plan = survey, bank, plan_batches(survey)
        self.inputs, self.small = list(survey.inputs), len(self._plan.quotas) == 1
        self._counts: Counts = {}  # known once `tables` has been through the batches

    def identity(self) -> dict[str, Any]:
        return self._survey.identity() | {"fit.dust": self._survey.spec.fit.dust}

    def fit(self, cuts: Cuts, checkpoints: Checkpoints, run: Map) -> None:
        spec = self._survey.spec
        templates = self._bank.templates(self._survey.pointings.bands, dust=spec.fit.dust or spec.dust)
        size = self._plan.objects * _BYTES_PER_OBJECT
        run_batches(self._plan, checkpoints, run, _fitted_batch, (self._survey, templates, cuts), size)

    def tables(self, checkpoints: Checkpoints) -> Iterator[pa.Table]:
        tallies, next_id = [], first_id(self._survey.spec.seed)
        for key in self._plan.quotas:
            fits, tally = unpack(checkpoints.load(key))
            tallies.append(tally)
            ids = pa.array(next_id + np.arange(len(fits))).cast(pa.string())
            yield fits.set_column(fits.column_names.index("id"), "id", ids)
            next_id += len(fits)
        self._counts = add_counts(tallies)

    def notes(self, checkpoints: Checkpoints) -> dict[str, Any]:
        return {"counts": self._counts}


def _fitted_batch(survey: Survey, templates: Templates, cuts: Cuts, quota: Quota) -> bytes:
    """A batch's fits, with ids that `tables` replaces once it knows how many objects come before."""
    made = simulate_batch(survey, quota)
    objects = describe(made.objects.to_pandas(use_threads=False).assign(object_id=np.arange(made.sizes.size)))
    if survey.spec.cadence.dereddened and survey.spec.fit.dust is None:
        objects["mwebv"] = 0.0
    numbers = {name: np.array(made.points[name], np.float64) for name in ("time", "flux", "flux_err", "zp")}
    band = np.array(made.points["band"].combine_chunks().indices)
    starts = np.concatenate([[0], np.cumsum(made.sizes)])
    batch = Batch(objects, starts, band=band, bands=survey.pointings.bands, **numbers)
    return pack(fit_batch(batch, templates, cuts), made.counts)
