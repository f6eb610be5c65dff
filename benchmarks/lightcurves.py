"""The light-curve fitter against `sncosmo.fit_lc` and saltjax, with model covariance: speed and memory.

    python benchmarks/lightcurves.py [FOLDER]

FOLDER holds PLAsTiCC's plasticc_train_lightcurves.csv.gz and plasticc_train_metadata.csv.gz. sncosmo is
timed on random samples, and is spared the objects that lack a redshift or fail the signal-to-noise cut.
saltjax is timed once it is compiled, on the SNe Ia that survive, and is given the points that we fit.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from timing import cpu_time, machine, pin_to_one_core
from training import training_set, write_copies

pin_to_one_core()
sys.path.insert(0, str(Path(__file__).parents[1]))

import pandas as pd  # noqa: E402
import saltjax  # noqa: E402
import sncosmo  # noqa: E402

from sweep.lightcurves.fit_batch import Cuts, fit_batch  # noqa: E402
from sweep.lightcurves.models import DEFAULT_MODEL, load_source  # noqa: E402
from sweep.lightcurves.read import read_lightcurves  # noqa: E402
from sweep.lightcurves.templates import TemplateBank  # noqa: E402
from tests.lightcurves import peer  # noqa: E402
from tests.lightcurves.analytic import dusty  # noqa: E402

TIMED = 20  # light curves that sncosmo fits, for each field and for Ia and others
BATCHED = 250  # light curves that saltjax fits at once, for each field
PLASTICC_OBJECTS = 3_500_000
# A child's peak memory starts from its parent's, so a small process starts the command and reports on it.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""

Points = Callable[[str], pd.DataFrame]


def sncosmo_seconds(objects: pd.DataFrame, points: Points) -> float:
    """sncosmo's mean CPU time for a random sample of these objects, with the paper's settings."""
    model, cuts, spent = dusty(load_source(DEFAULT_MODEL)), Cuts(), 0.0
    for row in objects.sample(TIMED, random_state=0).itertuples():
        model.update({"z": row.z, "mwebv": row.mwebv})
        data = peer.usable_points(points(row.id), model, cuts)
        start = time.process_time()
        peer.fit_lc(data, model, phase_range=cuts.phase_range)
        spent += time.process_time() - start
    return spent / TIMED


def saltjax_seconds(fits: pd.DataFrame, points: Points) -> tuple[float, float]:
    """saltjax's CPU time for each of these fits once compiled, and the share that agree to 0.1 sigma."""
    model, curves = dusty(load_source(DEFAULT_MODEL)), {}
    for fit in fits.itertuples():
        model.update({"z": fit.z})
        data = peer.usable_points(points(fit.id), model, Cuts()).to_pandas()
        curves[fit.id] = data[data["time"].between(fit.first_time - 1e-6, fit.last_time + 1e-6)]
    data, targets = pd.concat(curves).rename(columns={"flux_err": "fluxerr"}), fits.set_index("id")
    dust = {"effects": [sncosmo.OD94Dust()], "effect_names": ["mw"], "effect_frames": ["obs"]}

    def fit() -> pd.DataFrame:
        return saltjax.fit_salt(data, targets[["z", "mwebv"]], phase_range=None, source=DEFAULT_MODEL, **dust)

    theirs = fit().reindex(targets.index)
    start = time.process_time()
    fit()
    seconds = (time.process_time() - start) / len(fits)
    close = [
        (theirs[name] - targets[name]).abs() < 0.1 * targets[f"{name}_err"] for name in ("t0", "x1", "c")
    ]
    return seconds, pd.concat(close, axis=1).all(axis=1).mean()


def per_light_curve(rows: pd.DataFrame, metadata: Path, points: Points) -> float:
    """Print both fitters' times, and return sncosmo's for the whole set."""
    cuts, total = Cuts(), 0.0
    bank = TemplateBank(DEFAULT_MODEL, cuts.wave_range)

    def fitter(table: pd.DataFrame) -> Callable[[], list[pd.DataFrame]]:
        batches = list(read_lightcurves(table, metadata))
        return lambda: [fit_batch(batch, bank.templates(batch.bands), cuts) for batch in batches]

    objects = pd.concat(fitter(rows)())
    objects = objects[objects["snr_second"] > cuts.min_snr]
    print(f"\n{'per light curve':<18}{'objects':>8}{'ours (us)':>11}{'sncosmo (ms)':>14}{'ratio':>8}")
    for (field, other), group in objects.groupby(["field", objects["class"] != "Ia"]):
        ours = cpu_time(fitter(rows[rows["object_id"].isin(group["id"].astype(int))]), rounds=2) / len(group)
        theirs = sncosmo_seconds(group, points)
        total += theirs * len(group)
        label = f"{field} {'others' if other else 'Ia'}"
        print(f"{label:<18}{len(group):>8}{1e6 * ours:>11.0f}{1e3 * theirs:>14.0f}{theirs / ours:>7.0f}x")
    print(
        f"\n{'per light curve':<18}{'objects':>8}{'ours (us)':>11}"
        f"{'saltjax (ms)':>14}{'ratio':>8}{'agree':>8}"
    )
    for field, group in objects.query("`class` == 'Ia' and reason == '' and ndof > 0").groupby("field"):
        group = group.sample(BATCHED, random_state=0)
        ours = cpu_time(fitter(rows[rows["object_id"].isin(group["id"].astype(int))]), rounds=2) / BATCHED
        theirs, agree = saltjax_seconds(group, points)
        print(
            f"{field + ' Ia':<18}{BATCHED:>8}{1e6 * ours:>11.0f}{1e3 * theirs:>14.1f}"
            f"{theirs / ours:>7.0f}x{agree:>8.0%}"
        )
    return total


def command(photometry: Path, metadata: Path) -> tuple[float, float]:
    """CPU seconds and peak megabytes of `sweep fit`, from starting Python to the written pool."""
    with tempfile.TemporaryDirectory() as folder:
        fit = ["-m", "sweep", "fit", photometry, "--metadata", metadata, "--out", f"{folder}/pool.parquet"]
        words = [sys.executable, "-c", MEASURE, sys.executable, *map(str, fit), "--workers", "1"]
        seconds, megabytes = map(float, subprocess.check_output(words).split())
    return seconds, megabytes


def file_to_pool(rows: pd.DataFrame, photometry: Path, metadata: Path, theirs: float) -> None:
    """Print the whole command's time and memory, for the set and for ten times it."""
    count, (seconds, megabytes) = rows["object_id"].nunique(), command(photometry, metadata)
    print(f"\nfile to pool: {count:,} objects in {seconds:.1f} s and {megabytes:.0f} MB")
    print(f"  sncosmo's fits alone: {theirs:.0f} s, which is {theirs / seconds:.0f}x")
    with tempfile.TemporaryDirectory() as folder:
        copies = Path(folder, "photometry.csv.gz"), Path(folder, "metadata.csv.gz")
        for table, path in zip((rows, pd.read_csv(metadata)), copies, strict=True):
            write_copies(table, range(10), path)
        longer, larger = command(*copies)
    each = (longer - seconds) / (9 * count)
    print(f"  ten times the input: {longer:.1f} s and {larger:.0f} MB, which is {10 * theirs / longer:.0f}x")
    print(f"  at {1e6 * each:.0f} us each, all of PLAsTiCC would take {each * PLASTICC_OBJECTS / 60:.0f} min")


def main() -> None:
    """Print the figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    photometry, metadata = training_set(parser.parse_args().folder)
    logging.disable(logging.WARNING)
    print(machine())
    rows, points = pd.read_csv(photometry), peer.points_by_id(photometry, metadata)
    file_to_pool(rows, photometry, metadata, per_light_curve(rows, metadata, points))


if __name__ == "__main__":
    main()
