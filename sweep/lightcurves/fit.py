"""From files of light curves to a pool."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from sweep.engine.second_process import aside
from sweep.lightcurves.calibration import Calibration
from sweep.lightcurves.file_source import FileSource
from sweep.lightcurves.fit_batch import Cuts
from sweep.lightcurves.job import make_pool
from sweep.lightcurves.models import DEFAULT_MODEL
from sweep.lightcurves.readers.inputs import Inputs, LightCurves
from sweep.lightcurves.results import Fits
from sweep.lightcurves.settings import ReadingSettings
from sweep.lightcurves.templates import TemplateBank
from sweep.pools.classes import Classes
from sweep.spec import BUILTIN, Cluster

if TYPE_CHECKING:
    import sncosmo
    from distributed import Client


def fit_lightcurves(
    photometry: Inputs,
    metadata: Inputs | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    model: "str | os.PathLike[str] | sncosmo.Source" = DEFAULT_MODEL,
    redshift: str | None = None,
    classes: Classes = None,
    columns: Mapping[str, str] | None = None,
    calibration: str | os.PathLike[str] | None = None,
    bands: Mapping[str, str] | None = None,
    magsys: str | None = None,
    zero_point: float | None = None,
    exclude_bands: Iterable[str] = (),
    photflag_mask: int = 0,
    dust: str | None = None,
    dereddened: bool = False,
    any_magnitude: bool = False,
    anchor: str | os.PathLike[str] = BUILTIN,
    overwrite: bool = False,
    cluster: Cluster | None = None,
    client: "Client | None" = None,
    **cuts: Any,
) -> Fits:
    """Fit t0, x0, x1 and c to light curves at fixed redshift, and make a pool of those that pass the cuts.

    Parameters
    ----------
    photometry
        One or more files or DataFrames with a row per measurement (PLAsTiCC's, or plain: object_id, time,
        band, flux, flux_err, zp), or SNANA's light curves, as FITS or text, or their folder.
    metadata
        One or more files or DataFrames with a row per object: its redshift and, if known, mwebv, class,
        field and mu_true. They override what the photometry or its headers say, column by column.
    out
        The pool: ``.parquet``, ``.fitres`` or ``.fitres.gz``. A spec and a table of failures go beside it.
        The same call resumes an interrupted fit. By default the results are only returned.
    model
        A SALT2 or SALT3 source: sncosmo's name for it (``"salt3"``, ``"salt2@2.4"``), or its directory.
    redshift
        The column to take redshifts from. By default a true or spectroscopic one, never a photometric one.
    classes
        What class codes mean, as for `read_pool`. By default the scheme is inferred, if only one fits.
    columns
        Columns whose names are not the usual ones, as ``{"flux": "psfFlux"}``.
    calibration
        An SNANA kcor file, or the folder of the one that the headers name; or "none", to state that the
        fluxes are AB in sncosmo's bands. By default the file that a header names, which SNANA input needs.
    bands
        For a label: sncosmo's name for its band, a file, or a filter of the kcor file. ``"bessellb@vega"``
        also states its magnitude system, and ``"@bd17+9.9"`` the magnitude that the standard has in it.
    magsys, zero_point
        The magnitude system of the bands that state none, and the zero point of all the fluxes.
    exclude_bands, photflag_mask
        Leave out the points with these labels, and those whose PHOTFLAG shares a bit with the mask.
    dust
        The law of Milky Way dust: "od94" (the default), "f99" or "ccm89". PLAsTiCC's fluxes are already
        corrected, and are corrected again only if a law is named.
    dereddened
        The fluxes are already corrected for Milky Way dust, so fit at an mwebv of 0.
    any_magnitude
        Accept a sample that is far brighter or fainter than SNe Ia at its redshifts.
    anchor
        The low-redshift sample that the spec names: a file, or "builtin".
    overwrite
        Replace the results, finished or not, of a different fit.
    cluster, client
        Where to run: as a spec's ``[cluster]`` table says, or on the caller's Dask client.
    **cuts
        Any of `phase_range` (rest days), `wave_range` (rest Angstrom), `min_snr`, `x1_max`, `c_max`,
        `min_fitprob`, `error_floor` (a fraction of the flux) and `mwebv_error` (a fraction of E(B-V)).

    Returns
    -------
    Fits
        With the DataFrames `pool` (x0 on SNANA's scale), `failures` and `survival`.
    """
    checked_cuts = Cuts(**cuts)
    settings = ReadingSettings(
        redshift=redshift,
        classes=None if classes is None else str(classes),
        columns=dict(columns or {}),
        zero_point=zero_point,
        magsys=magsys,
        exclude_bands=(exclude_bands,) if isinstance(exclude_bands, str) else tuple(exclude_bands),
        photflag_mask=photflag_mask,
        dust=dust,
        dereddened=dereddened,
        any_magnitude=any_magnitude,
    )
    bank = aside(TemplateBank, model, checked_cuts.wave_range)
    curves = LightCurves(photometry, metadata, settings, classes)
    filters = Calibration(calibration, bands or {}, settings, lambda: bank().info.shifts)
    return make_pool(
        FileSource(curves, filters, settings, bank, hashed=out is not None),
        bank(),
        checked_cuts,
        out=out,
        anchor=anchor,
        any_magnitude=any_magnitude,
        overwrite=overwrite,
        cluster=cluster,
        client=client,
    )
