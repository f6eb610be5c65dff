"""What a second core gains `sweep fit`, on ten times PLAsTiCC's training set in each format.

    python benchmarks/fit_scaling.py [FOLDER] [--formats NAME...] [--copies N] [--rounds N] [--keep DIRECTORY]

FOLDER holds the training set, as for lightcurves.py. Each time is that of a whole command, confined to one
core or to two; `timing.scaling` explains the columns. Ten copies take 1.3 GB and half a minute to write, so
--keep saves them for the next run.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from astropy.io import fits
from timing import SCALING, machine, scaling
from training import copy_of, training_set, write_copies

#: Each format's photometry.
FORMATS = {"parquet": "all.parquet", "fits": "*_HEAD.FITS", "gzips": "copy*.csv.gz", "gzip": "all.csv.gz"}
#: The objects of the fit that measures the start-up.
TINY = 20


def write_snana(rows: pd.DataFrame, objects: pd.DataFrame, stem: Path) -> None:
    """A HEAD and a PHOT file of PLAsTiCC's rows, which are in the order of its objects."""
    ends = np.cumsum(rows.groupby("object_id", sort=False).size()[objects["object_id"]].to_numpy())
    head = {
        "SNID": objects["object_id"].to_numpy("S16"),
        "PTROBS_MIN": np.append(0, ends[:-1]) + 1,
        "PTROBS_MAX": ends,
        "MWEBV": objects["mwebv"],
        "SIM_REDSHIFT_CMB": objects["true_z"],
        "SIM_DLMU": objects["true_distmod"],
        "SIM_GENTYPE": objects["true_target"],
    }
    phot = {"MJD": rows["mjd"], "BAND": np.array(list("ugrizY"), "S2")[rows["passband"]]}
    phot |= {"FLUXCAL": rows["flux"].astype("f4"), "FLUXCALERR": rows["flux_err"].astype("f4")}
    header = fits.Header({"SURVEY": "LSST", "HIERARCH MWEBV_APPLYFLAG": 1})
    for part, columns in (("HEAD", head), ("PHOT", phot)):
        table = fits.BinTableHDU(np.rec.fromarrays(list(columns.values()), names=list(columns)))
        fits.HDUList([fits.PrimaryHDU(header=header), table]).writeto(f"{stem}_{part}.FITS", overwrite=True)


def write_inputs(rows: pd.DataFrame, objects: pd.DataFrame, folder: Path, copies: int) -> None:
    """The same light curves in every format."""
    folder.mkdir(parents=True, exist_ok=True)
    pd.concat((copy_of(rows, n) for n in range(copies)), ignore_index=True).to_parquet(folder / "all.parquet")
    for number in range(copies):
        write_copies(rows, [number], folder / f"copy{number}.csv.gz")
        write_snana(copy_of(rows, number), copy_of(objects, number), folder / f"copy{number}")
    write_copies(rows, range(copies), folder / "all.csv.gz")
    write_copies(objects, range(copies), folder / "metadata.csv.gz")


def fit(folder: Path, name: str, cores: list[int], tiny: bool) -> float:
    """The seconds that one command takes."""
    folder = folder / "tiny" if tiny else folder
    inputs = sorted(folder.glob(FORMATS[name]))
    inputs += ["--calibration", "none"] if name == "fits" else ["--metadata", folder / "metadata.csv.gz"]
    with tempfile.TemporaryDirectory() as out:
        command = ["taskset", "--cpu-list", ",".join(map(str, cores)), sys.executable, "-m", "sweep", "fit"]
        options = ["--classes", "plasticc", "--out", f"{out}/pool.parquet"]
        start = time.perf_counter()
        subprocess.run([*command, *inputs, *options], check=True, capture_output=True)
        return time.perf_counter() - start


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--formats", nargs="*", choices=FORMATS, default=list(FORMATS))
    parser.add_argument("--copies", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, metavar="DIRECTORY")
    options = parser.parse_args()
    training = training_set(options.folder)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        rows, objects = map(pd.read_csv, training)
        if not (folder / "metadata.csv.gz").exists():
            write_inputs(rows, objects, folder, options.copies)
        write_inputs(
            rows[rows["object_id"].isin(objects["object_id"][:TINY])], objects[:TINY], folder / "tiny", 1
        )
        print(f"{machine()}\n{'':<9}{SCALING}")
        for name in options.formats:
            print(f"{name:<9}{scaling(partial(fit, folder, name), options.rounds)}", flush=True)


if __name__ == "__main__":
    main()
