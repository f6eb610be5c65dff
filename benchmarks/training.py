"""Where the light-curve benchmarks find PLAsTiCC's training set and sncosmo's models."""

import os
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def training_set(folder: Path | None) -> tuple[Path, Path]:
    """The photometry and the metadata. This also points sncosmo to the shared models, if they are there."""
    if DATA.is_dir():
        os.environ.setdefault("SNCOSMO_DATA_DIR", str(DATA / "sncosmo"))
    folder = folder or DATA / "plasticc"
    return folder / "plasticc_train_lightcurves.csv.gz", folder / "plasticc_train_metadata.csv.gz"
