"""Gather fitted batches into a pool, a table of failures and a spec, and hand them to the caller."""

import os
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

import pandas as pd
import sncosmo

from sweep import __version__
from sweep.errors import SweepError
from sweep.lightcurves import output
from sweep.lightcurves.fit_batch import NO_METADATA, NO_PHOTOMETRY, NO_REDSHIFT, Cuts
from sweep.lightcurves.models import SNANA_MAG_OFFSET
from sweep.lightcurves.output import Files
from sweep.lightcurves.parts import Parts
from sweep.lightcurves.read import LightCurves
from sweep.lightcurves.survival import MIN_IA, count_fates, ready_spec, survival
from sweep.pools.columns import MB_ZERO
from sweep.progress import log
from sweep.spec import BUILTIN
from sweep.tables import open_table


class Fits:
    """What a fit of light curves produced. The two large tables are read when first asked for.

    Attributes
    ----------
    path
        The pool's file, if one was asked for.
    spec
        The file of a spec that sweeps the pool, if the pool can be swept.
    survival
        By field and class: the objects `submitted`, how many `survived`, their ratio `survival`, and the
        class's `share` of the field's survivors.
    reasons
        The number of objects lost for each reason.
    """

    def __init__(self, files: Files, record: dict[str, Any]) -> None:
        self.files, self.columns = files, list(record["columns"])
        self.path: Path | None = files.pool
        self.spec = files.spec if record.get("spec") else None
        fates = pd.DataFrame(record["fates"])
        self.survival = survival(fates)
        self.reasons = (
            fates[fates["reason"] != ""].groupby("reason")["count"].sum().sort_values(ascending=False)
        )

    def __repr__(self) -> str:
        survived, submitted = self.survival[["survived", "submitted"]].sum()
        return f"<Fits: {survived:,} of {submitted:,} light curves survive>"

    @cached_property
    def pool(self) -> pd.DataFrame:
        """The survivors, in `read_pool`'s columns and those of docs/lightcurves.md."""
        if not self.files.fitres:
            return pd.read_parquet(self.files.pool)
        names = {output.POOL_COLUMNS[name]: name for name in self.columns}
        text = [theirs for theirs, ours in names.items() if ours in output.FAILURE_TEXT]
        pool = open_table(self.files.pool).read([name for name in names if name not in text], text)
        missing = {"class": "NULL", "field": "NULL", "mu_true": -9.0}
        return pool.rename(columns=names)[self.columns].replace(missing, float("nan"))

    @cached_property
    def failures(self) -> pd.DataFrame:
        """Every other object, with the `reason` and whatever was fitted."""
        text = dict.fromkeys(output.FAILURE_TEXT, str)
        failures = pd.read_csv(self.files.failures, dtype=text, keep_default_na=False, na_values=[""])
        return failures.assign(**{name: output.unescaped(failures[name]) for name in text})

    def loaded(self) -> Self:
        """Read both tables, so that their files can go."""
        _ = self.pool, self.failures
        self.path = None
        return self


def gather(
    curves: LightCurves, parts: Parts, files: Files, source: sncosmo.Source, cuts: Cuts
) -> dict[str, Any]:
    """Write the pool and the failures a batch at a time. Returns the pool's columns and all fates."""

    def unobserved() -> Iterator[pd.DataFrame]:
        return (objects.assign(reason=NO_PHOTOMETRY) for objects in curves.unobserved())

    if not parts.paths():
        raise SweepError("the photometry holds no light curves")
    known, dropped = set(), pd.Series(0.0, ["unusable_points", "repeated_points"])
    for frame in parts.frames(columns=["reason", *output.OPTIONAL_COLUMNS, *dropped.index]):
        known |= {
            name for name in output.OPTIONAL_COLUMNS if frame[name][frame["reason"] == ""].notna().any()
        }
        dropped += frame[dropped.index].sum()
    fates = count_fates(chain(parts.frames(columns=["field", "class", "reason"]), unobserved()))
    try:
        _warn(fates.groupby("reason")["count"].sum(), dropped)
    except SweepError:
        parts.clear()
        raise

    columns = [name for name in output.POOL_COLUMNS if name in known or name not in output.OPTIONAL_COLUMNS]
    survivors = (frame[frame["reason"] == ""] for frame in parts.frames())
    # Until the new record is written, nothing may vouch for the files that are being replaced.
    files.record.unlink(missing_ok=True)
    with parts.writing(files.pool) as draft:
        if files.fitres:
            comments = [
                f"Light-curve fits by snia-sweep {__version__}, with the model {source.name}.",
                f"x0 is on SNANA's scale (MAG_OFFSET {SNANA_MAG_OFFSET}): mB = {MB_ZERO} - 2.5 log10(x0).",
                f"Cuts: {cuts}",
            ]
            output.write_fitres(draft, survivors, columns, comments, files.pool.suffix.lower() == ".gz")
            fates["field"], fates["class"] = map(output.fitres_word, (fates["field"], fates["class"]))
        else:
            output.write_parquet(draft, survivors, columns)
    with parts.writing(files.failures) as draft:
        failed = (frame[frame["reason"] != ""] for frame in parts.frames(columns=output.FAILURE_COLUMNS))
        output.write_failures(draft, chain(failed, unobserved()))
    return {"columns": columns, "fates": fates.to_dict("list")}


def _warn(reasons: pd.Series, dropped: pd.Series) -> None:
    """Point out losses that come from the files and not from the sky."""
    if reasons.index.isin([NO_METADATA, NO_PHOTOMETRY]).all():
        raise SweepError("no object of the photometry is in the metadata; do the files belong together?")
    notes = {
        "Objects in the photometry but not in the metadata": reasons.get(NO_METADATA),
        "Objects in the metadata but not in the photometry": reasons.get(NO_PHOTOMETRY),
        "Objects not fitted, for want of a true or spectroscopic redshift above 0": reasons.get(NO_REDSHIFT),
        "Points left out, for a missing number or an error not above 0": dropped["unusable_points"],
        "Points left out, as exact repeats of others": dropped["repeated_points"],
    }
    for note, count in notes.items():
        if count:
            log.warning(f"{note}: {count:,.0f}.")


def write_spec(fits: Fits, parts: Parts, anchor: str | os.PathLike[str]) -> bool:
    """Write the spec beside the pool, and say whether there is one."""
    files, true_distances = fits.files, "mu_true" in fits.columns
    if anchor != BUILTIN:
        anchor = Path(os.path.relpath(Path(anchor).resolve(), files.spec.parent.resolve())).as_posix()
        anchor = f"./{anchor}" if anchor == BUILTIN else anchor
    spec = ready_spec(fits.survival, files.pool.name, str(anchor), true_distances)
    if spec is None:
        log.info(f"No spec is written: a sweep needs true classes, and at least {MIN_IA} SNe Ia in a field.")
        files.spec.unlink(missing_ok=True)
        return False
    if not true_distances:
        log.warning(f"The objects have no true distances, so {files.spec} corrects no selection bias.")
    with parts.writing(files.spec) as draft:
        draft.write_text(spec, encoding="utf-8")
    return True
