"""A spec with its inputs read and tabulated: all that a worker needs in order to simulate."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from sweep import __version__
from sweep.kernels.salt.observe import Passbands
from sweep.lightcurves.model_info import SNANA_MAG_OFFSET
from sweep.lightcurves.models import load_band
from sweep.lightcurves.simulation.light_curve_cadences import read_light_curve_cadences
from sweep.lightcurves.simulation.observing_table import read_observing_table
from sweep.lightcurves.simulation.pointings import Pointings
from sweep.lightcurves.simulation.populations import Model, prepare_model
from sweep.lightcurves.simulation.spec import Simulation
from sweep.lightcurves.simulation.spectra import tabulate_bands
from sweep.store.identity import changes, flatten

#: Keys of the spec that change no light curve.
_NOT_SIMULATED = {"cluster", "fit"}


@dataclass(frozen=True)
class Survey:
    """A survey and its transients, ready to draw from.

    Attributes
    ----------
    spec
        The spec, without its inputs.
    models
        By the population's key in the spec, and in its order.
    inputs
        The files that it was read from.
    """

    spec: Simulation
    models: dict[str, Model]
    bands: Passbands
    pointings: Pointings
    inputs: tuple[Path, ...]

    @classmethod
    def prepare(cls, spec: Simulation) -> Self:
        """Read the cadence, the bandpasses and the sources."""
        if spec.cadence.table is None:
            pointings = read_light_curve_cadences(spec.cadence, spec.dust)
        else:
            pointings = read_observing_table(spec.cadence)
        bands = tabulate_bands([load_band(name) for name in pointings.bands], spec.dust)
        models = {name: prepare_model(spec, name, pointings, bands) for name in spec.populations}
        return cls(spec.without_inputs(), models, bands, pointings, spec.inputs)

    def record(self) -> dict[str, Any]:
        """What the files' footers say of the survey."""
        record = {
            "version": __version__,
            "spec": self.spec.model_dump(mode="json", exclude=_NOT_SIMULATED),
            "sources": self._sources,
        }
        return record | {"fingerprint": self._fingerprint(record)}

    def identity(self) -> dict[str, Any]:
        """All that the light curves depend on, wherever the input files are."""
        return _identity(self.spec, self._sources, self._fingerprint({}))

    def changes_from(self, record: Mapping[str, Any]) -> str:
        """In words, how this differs from the survey in a footer of any release; empty if it does not."""
        # A fingerprint covers the rest of its record, so ours is taken with the same rest.
        rest = {key: record[key] for key in ("version", "spec", "sources")}
        stored = _identity(record["spec"], record["sources"], record["fingerprint"])
        return changes(stored, _identity(self.spec, self._sources, self._fingerprint(rest)))

    @property
    def _sources(self) -> dict[str, tuple[str, ...]]:
        return {name: model.sources for name, model in self.models.items()}

    def _fingerprint(self, record: Mapping[str, Any]) -> str:
        pointings = self.pointings
        digest = hashlib.sha256(
            json.dumps([record, pointings.bands, *pointings.name, *pointings.field]).encode()
        )
        sources = [array for model in self.models.values() for array in (*model.spectra, model.units)]
        for array in [*self.bands, *pointings.visits, pointings.mwebv, *sources]:
            digest.update(np.ascontiguousarray(array).data)
        for model in self.models.values():
            # Only unusual ones count, so that earlier releases' fingerprints stay valid.
            if (offsets := (model.info.mag_offset, model.info.colour_offset)) != (SNANA_MAG_OFFSET, 0):
                digest.update(repr(offsets).encode())
        return digest.hexdigest()


def _identity(
    spec: Simulation | Mapping[str, Any], sources: Mapping[str, Any], fingerprint: str
) -> dict[str, Any]:
    return {
        "the populations": list(sources),  # their order sets the ids
        **flatten(sources, "the source of "),
        **flatten(spec, skip=_NOT_SIMULATED),
        "the cadence or the sources": f"sha256:{fingerprint}",
    }
