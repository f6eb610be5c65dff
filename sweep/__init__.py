"""What a supernova classifier's mistakes do to the dark-energy parameter w."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.1"

if TYPE_CHECKING:
    from sweep import metrics, plot
    from sweep.cosmology.constrain import constrain
    from sweep.engine.cube import open_cube
    from sweep.engine.driver import run
    from sweep.engine.replay import hubble_diagram
    from sweep.errors import SweepError
    from sweep.lightcurves.fit import fit_lightcurves
    from sweep.lightcurves.simulate import simulate
    from sweep.pools.read import read_pool
    from sweep.scoring.score import score
    from sweep.scoring.scorer import Scorer
    from sweep.spec import Spec

__all__ = [
    "Scorer",
    "Spec",
    "SweepError",
    "constrain",
    "fit_lightcurves",
    "hubble_diagram",
    "metrics",
    "open_cube",
    "plot",
    "read_pool",
    "run",
    "score",
    "simulate",
]

# Names load on first use, so that `sweep --help` and the workers import only what they need.
_HOMES = {
    "Scorer": "scoring.scorer",
    "Spec": "spec",
    "SweepError": "errors",
    "constrain": "cosmology.constrain",
    "fit_lightcurves": "lightcurves.fit",
    "hubble_diagram": "engine.replay",
    "open_cube": "engine.cube",
    "read_pool": "pools.read",
    "run": "engine.driver",
    "score": "scoring.score",
    "simulate": "lightcurves.simulate",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"sweep.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"sweep.{name}")
    raise AttributeError(f"module 'sweep' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
