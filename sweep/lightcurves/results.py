"""Gather fitted batches into a pool, a table of failures and a spec, and hand them to the caller.

For `--out pool.fitres` or `pool.fitres.gz`, the other files begin with the pool's whole name, as in
`pool.fitres.toml`. The spec has a survey for each field with 20 SNe Ia, and its sample sizes take at most
half the Ia of the smallest.

In the pool, `z_err` includes `vpec_err`, and `chi2` is with the model's covariance. `snr_max` is the best
fitted point and `snr_second` the best in another band. `first_time` and `last_time` span the fitted points.
`template` is above 0 for a simulated contaminant. In FITRES, spaces, quotation marks, commas and `#` in a
label become `_`.

| Reason for a failure | Meaning |
|---|---|
| no photometry, no metadata | The object is in one table only, and does not count as submitted |
| no redshift, no Milky Way extinction | The value is missing. A redshift of zero marks a Galactic object |
| no band in the wavelength range | At this redshift, no observed band can be fitted |
| fewer than 4 points | In the phase range; usually the peak fell between seasons |
| x1 or c ran away | The best fit reached 30 in x1 or 4 in c |
| fit did not converge | The covariance never settled |
| fit is unconstrained | The data leave a parameter free |
| signal-to-noise, x1, c or fit probability cut | It failed that cut |
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sweep import __version__
from sweep.engine.runner import read_ahead
from sweep.lightcurves import output
from sweep.lightcurves.fit_batch import NO_DUST, NO_METADATA, NO_PHOTOMETRY, NO_REDSHIFT, Cuts
from sweep.lightcurves.output import Files, conform
from sweep.lightcurves.sanity import ImpossibleSampleError, check_magnitudes, magnitudes
from sweep.lightcurves.surveys import survey_numbers
from sweep.lightcurves.survival import MIN_IA, UNKNOWN, ready_spec, survey_names, survival
from sweep.lightcurves.templates import TemplateBank
from sweep.pools.columns import MB_ZERO
from sweep.pools.pool import IA
from sweep.progress import log
from sweep.spec import BUILTIN
from sweep.store.claim import Staging
from sweep.tables import open_table
from sweep.tables.table import gathered

#: Small batches are joined until they hold this many objects.
_GATHERED = 50_000
_FATE = ["field", "class", "reason"]
_DROPPED = {
    "unusable_points": "Points left out, for a missing number or an error not above 0",
    "repeated_points": "Points left out, as copies of others",
}
_LOST = {
    NO_METADATA: "Objects in the photometry but not in the metadata",
    NO_PHOTOMETRY: "Objects in the metadata but not in the photometry",
    NO_REDSHIFT: "Objects not fitted, for want of a true or spectroscopic redshift above 0",
    NO_DUST: "Objects not fitted, for want of an MWEBV, which --metadata can give",
}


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
    surveys
        The name of each field's survey, as in the spec.
    reasons
        The number of objects lost for each reason.
    notes
        What the source of the light curves recorded of them.
    """

    def __init__(self, files: Files, record: dict[str, Any]) -> None:
        self.files, self.columns, self.notes = files, list(record["columns"]), record["notes"]
        self.path: Path | None = files.pool
        self.spec = files.spec if record.get("spec") else None
        fates = pd.DataFrame(record["fates"])
        self.survival = survival(fates)
        self.surveys = survey_names(self.survival)
        self.reasons = (
            fates[fates["reason"] != ""].groupby("reason")["count"].sum().sort_values(ascending=False)
        )

    def __repr__(self) -> str:
        survived, submitted = self.survival[["survived", "submitted"]].sum()
        return f"<Fits: {survived:,} of {submitted:,} light curves survive>"

    @cached_property
    def pool(self) -> pd.DataFrame:
        """The survivors, in `read_pool`'s columns and those of docs/reference/columns.md."""
        if not self.files.fitres:
            return pd.read_parquet(self.files.pool)
        names = {output.POOL_COLUMNS[name]: name for name in self.columns}
        text = [theirs for theirs, ours in names.items() if ours in output.TEXT]
        pool = open_table(self.files.pool).read([name for name in names if name not in text], text)
        missing = {name: "NULL" if name in output.TEXT else -9.0 for name in output.OPTIONAL_COLUMNS}
        return pool.rename(columns=names)[self.columns].replace(missing, float("nan"))

    @cached_property
    def failures(self) -> pd.DataFrame:
        """Every other object, with the `reason` and whatever was fitted."""
        text = {name: str for name in output.FAILURE_COLUMNS if name in output.TEXT}
        failures = pd.read_csv(self.files.failures, dtype=text, keep_default_na=False, na_values=[""])
        return failures.assign(**{name: output.unescaped(failures[name]) for name in text})

    def loaded(self) -> Self:
        """Read both tables, so that their files can go."""
        _ = self.pool, self.failures
        self.path = None
        return self


class Tally:
    """What must be known of all the fits before the first is written.

    Attributes
    ----------
    fates
        The number of objects with each field, class and reason; the reason is "" for survivors.
    known
        The optional columns in which some survivor has a value.
    surveys
        A number for each survey that has only a name.
    """

    def __init__(self, tables: Iterable[pa.Table], any_magnitude: bool) -> None:
        self.fates: Counter[tuple[str, ...]] = Counter()
        self.known: set[str] = set()
        self._dropped: Counter[str] = Counter()
        self._magnitudes = []
        names, numbers = set(), set()
        for fits in read_ahead(_joined(tables)):
            fates = conform(fits, _FATE)
            # A survey's `field` ignores letter case, so counts must too.
            fates = fates.set_column(0, "field", pc.utf8_upper(fates["field"]))
            for fate in fates.group_by(_FATE, use_threads=False).aggregate([([], "count_all")]).to_pylist():
                self.fates[fate["field"] or UNKNOWN, fate["class"] or UNKNOWN, fate["reason"]] += fate[
                    "count_all"
                ]
            survivors = _with_truth(fits.filter(pc.equal(fits["reason"], "")))
            self.known |= {n for n in output.OPTIONAL_COLUMNS if survivors[n].null_count < len(survivors)}
            numbers |= set(survivors["idsurvey"].drop_null().unique().to_pylist())
            unnumbered = survivors["survey"].filter(survivors["idsurvey"].is_null())
            names |= set(unnumbered.fill_null("").unique().to_pylist())
            points = conform(fits, list(_DROPPED))
            self._dropped.update({name: pc.sum(points[name]).as_py() or 0 for name in _DROPPED})
            if not any_magnitude:
                self._magnitudes.append(magnitudes(fits))
        self.surveys = survey_numbers(names, numbers)

    def check(self) -> None:
        """Refuse results that show the inputs to be wrong, and point out losses that come from the files."""
        reasons: Counter[str] = Counter()
        for (*_, reason), count in self.fates.items():
            reasons[reason] += count
        if reasons.keys() <= {NO_PHOTOMETRY}:
            raise ImpossibleSampleError("the photometry holds no light curves")
        if reasons.keys() <= {NO_METADATA, NO_PHOTOMETRY}:
            raise ImpossibleSampleError(
                "no object of the photometry is in the metadata; do the files belong together? "
                "--map id=COLUMN names the column of objects"
            )
        if self._magnitudes:
            check_magnitudes(pd.concat(self._magnitudes))
        counts = reasons + self._dropped
        for key, note in (_LOST | _DROPPED).items():
            if counts[key]:
                log.warning(f"{note}: {counts[key]:,.0f}.")


def _joined(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The same rows in fewer tables, of one schema."""
    names = list(dict.fromkeys([*output.POOL_COLUMNS, *output.FAILURE_COLUMNS, *_DROPPED, "zp"]))
    return (conform(fits, names) for fits in gathered(tables, _GATHERED))


def _with_truth(fits: pa.Table) -> pa.Table:
    """Fill in the truth that follows from the rest. SALT2mu knows a contaminant by a template above 0."""
    simulated = pc.or_(fits["mu_true"].is_valid(), fits["template"].is_valid())
    contaminant = pc.if_else(simulated, pc.not_equal(fits["class"], IA).cast(pa.float64()), None)
    template = pc.max_element_wise(fits["template"], contaminant)
    true_mb = pc.subtract(MB_ZERO, pc.multiply(2.5, pc.log10(fits["sim_x0"])))
    return _replaced(_replaced(fits, "template", template), "sim_mb", true_mb)


def _replaced(fits: pa.Table, name: str, column: pa.ChunkedArray) -> pa.Table:
    return fits.set_column(fits.schema.get_field_index(name), name, column)


def write_tables(
    tables: Iterable[pa.Table], tally: Tally, files: Files, staging: Staging, bank: TemplateBank, cuts: Cuts
) -> dict[str, Any]:
    """Write the pool and the failures a batch at a time. Returns the pool's columns and all fates."""
    columns = [n for n in output.POOL_COLUMNS if n in tally.known or n not in output.OPTIONAL_COLUMNS]
    comments = [
        f"Light-curve fits by snia-sweep {__version__}, with the model {bank.name}.",
        f"x0 is on SNANA's scale (MAG_OFFSET {bank.info.mag_offset}): mB = {MB_ZERO} - 2.5 log10(x0).",
        "Cuts: " + " ".join(f"{key}={value}" for key, value in cuts),
    ]
    names, numbers = pa.array(tally.surveys, pa.string()), pa.array(tally.surveys.values(), pa.float64())
    with (
        staging.writing(files.pool) as pool,
        staging.writing(files.failures) as failures,
        output.pool_writer(pool, files, columns, comments) as write_pool,
        output.failures_writer(failures) as write_failures,
        ThreadPoolExecutor(1) as thread,
    ):
        for fits in read_ahead(_joined(tables)):
            survived = pc.equal(fits["reason"], "")
            lost = thread.submit(
                write_failures, fits.select(output.FAILURE_COLUMNS).filter(pc.invert(survived))
            )
            fits = _with_truth(fits.filter(survived))
            by_name = numbers.take(pc.index_in(fits["survey"].fill_null(""), names))
            write_pool(_replaced(fits, "idsurvey", pc.coalesce(fits["idsurvey"], by_name)).select(columns))
            lost.result()
    fates = pd.DataFrame(
        [(*fate, count) for fate, count in sorted(tally.fates.items())], None, [*_FATE, "count"]
    )
    for name in ("field", "class") if files.fitres else ():
        fates[name] = output.fitres_word(pa.array(fates[name])).to_pylist()
    return {"columns": columns, "fates": fates.to_dict("list")}


def write_spec(fits: Fits, staging: Staging, anchor: str | os.PathLike[str]) -> bool:
    """Write the spec beside the pool, and say whether there is one."""
    files, true_distances = fits.files, "mu_true" in fits.columns
    if anchor != BUILTIN:
        anchor = Path(os.path.relpath(Path(anchor).resolve(), files.spec.parent.resolve())).as_posix()
        anchor = f"./{anchor}" if anchor == BUILTIN else anchor
    redshift = output.POOL_COLUMNS["z"] if files.fitres and "sim_redshift" in fits.columns else ""
    spec = ready_spec(fits.survival, files.pool.name, str(anchor), true_distances, redshift)
    if spec is None:
        log.info(f"No spec is written: a sweep needs true classes, and at least {MIN_IA} SNe Ia in a field.")
        if files.owns_spec():
            staging.remove(files.spec)
        return False
    if not true_distances:
        log.warning(f"The objects have no true distances, so {files.spec} corrects no selection bias.")
    staging.write(files.spec, spec.encode())
    return True
