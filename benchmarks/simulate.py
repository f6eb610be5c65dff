"""The simulator beside a loop over `sncosmo.realize_lcs`, on one core, and its memory at ten times the size.

    python benchmarks/simulate.py

Both observe the same population on the same visits with Milky Way dust. The model is the paper's where
sncosmo already has it and the LSST bands, and otherwise the tests' analytic one. Nothing is downloaded.
Our time includes reading the table, drawing the population and writing Parquet; sncosmo's includes none.
"""

# ruff: noqa: E402
from timing import machine, pin_to_one_core

pin_to_one_core()

import multiprocessing
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sncosmo
from astropy.table import Table
from astropy.utils.data import conf

from sweep import SweepError, simulate
from sweep.lightcurves.models import DEFAULT_MODEL, load_band, load_source

conf.allow_internet = False

#: Visits in three years, pointings and 5-sigma depth, close to PLAsTiCC's.
FIELDS = {"WFD": (128, 2000, 23.9), "DDF": (330, 130, 25.3)}
SIZE = 30_000
PEER_SIZE = 600
PAPER_WFD = 16_470_000


def model_and_bands(folder: Path) -> tuple[Any, list[str]]:
    """The source, and its bands."""
    try:
        bands = [load_band(f"lsst{letter}").name for letter in "ugrizy"]
        return load_source(DEFAULT_MODEL), bands
    except SweepError:
        sys.path.insert(0, str(Path(__file__).parents[1]))
        from tests.lightcurves import analytic

        return load_source(analytic.write_model(folder / "model")), list(analytic.BANDS)


def observing_table(field: str, bands: list[str]) -> pd.DataFrame:
    """Random visits in three seasons of six months."""
    visits, pointings, depth = FIELDS[field]
    rng, size = np.random.default_rng(0), visits * pointings
    days = 60000 + 365 * rng.integers(3, size=size) + rng.uniform(0, 180, size)
    skynoise = 0.2 * 10 ** (0.4 * (27.5 - rng.normal(depth, 0.4, size)))
    columns = {"time": days, "band": rng.choice(bands, size), "skynoise": skynoise, "zp": 27.5, "zpsys": "ab"}
    return pd.DataFrame(columns | {"gain": 30.0, "mwebv": 0.05, "pointing": np.arange(size) // visits})


def run(source: Any, table: pd.DataFrame, count: int, folder: Path, **keys: Any) -> tuple[float, Any]:
    """CPU seconds from the spec to the two files, and the result."""
    spec = {
        "cadence": {"table": table, "t0_range": (59940, 60930)},
        "populations": {"Ia": {"source": source, "count": count}},
        "cluster": {"workers": 1},
    }
    start = time.process_time()
    result = simulate(spec | keys, tempfile.mkdtemp(dir=folder))
    return time.process_time() - start, result


def peer(source: Any, table: pd.DataFrame, folder: Path) -> float:
    """CPU seconds per transient drawn, for `realize_lcs` alone: it draws and writes nothing."""
    truth = pd.read_parquet(run(source, table, PEER_SIZE, folder, trigger={"points": 0})[1].metadata)
    model = sncosmo.Model(source, effects=[sncosmo.OD94Dust()], effect_names=["mw"], effect_frames=["obs"])
    bands, jobs = table["band"].unique(), []
    # These redshifts are the whole population's, and the dates are drawn afresh, so that many are missed.
    for row, t0 in zip(
        truth.itertuples(), np.random.default_rng(0).uniform(59940, 60930, len(truth)), strict=True
    ):
        visits = table[table["pointing"] == int(row.pointing)].sort_values("time")
        visits = visits[visits["band"].isin(bands[model.bandoverlap(bands, row.z_hel)])]
        values = {"z": row.z_hel, "t0": t0, "x0": row.true_amplitude, "x1": row.true_x1, "c": row.true_c}
        jobs.append((Table.from_pandas(visits), values | {"mwebv": row.mwebv}))
    start = time.process_time()
    for visits, values in jobs:
        sncosmo.realize_lcs(visits, model, [values], thresh=5.0, trim_observations=True)
    return (time.process_time() - start) / len(jobs)


def peak_memory(count: int, folder: Path) -> float:
    """Megabytes, in a process that has done nothing else."""
    source, bands = model_and_bands(folder)
    run(source, observing_table("DDF", bands), count, folder)
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def main() -> None:
    """Print the figures."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        source, bands = model_and_bands(folder)
        print(f"{machine()}; model {source.name}; CPU time, from the spec to the files\n")
        print("field  light curves  seconds  us each  us per transient drawn  sncosmo's  ratio")
        for field in FIELDS:
            table = observing_table(field, bands)
            theirs = peer(source, table, folder)
            for count in (147, SIZE, 10 * SIZE):
                seconds, result = run(source, table, count, folder)
                ours = seconds / result.counts["generated"].sum()
                print(
                    f"{field:5}  {count:12,}  {seconds:7.2f}  {1e6 * seconds / count:7.0f}  "
                    f"{1e6 * ours:22.1f}  {1e6 * theirs:9.0f}  {theirs / ours:4.0f}x"
                )
            if field == "WFD":
                minutes = seconds / count * PAPER_WFD / 60
                gigabytes = (result.photometry.stat().st_size + result.metadata.stat().st_size) / 1e9
                paper = f"{minutes:.0f} min and {gigabytes * PAPER_WFD / count:.0f} GB"
        print(f"\nAt the WFD rate, the paper's tenfold sample of {PAPER_WFD:,} takes {paper}.")
        for count in (100_000, 1_000_000):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                megabytes = pool.apply(peak_memory, (count, folder))
            print(f"Peak memory for {count:9,} DDF light curves: {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
