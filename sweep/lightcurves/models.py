"""sncosmo's models, bandpasses and magnitude systems, and the scale that SNANA gives x0."""

import os
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from http.client import HTTPException
from pathlib import Path
from typing import Any

import sncosmo
from astropy.utils.data import conf as astropy_data
from sncosmo.builtins import DATADIR

from sweep.errors import SweepError

#: The model with which Malz et al. fitted PLAsTiCC; SNANA calls it SALT2.WFIRST-H17.
DEFAULT_MODEL = "salt2-extended-h17"
#: SNANA adds this to every SALT2 and SALT3 model magnitude (its MAG_OFFSET); sncosmo does not.
SNANA_MAG_OFFSET = 0.27
#: x0 on SNANA's scale, which pools use, is sncosmo's x0 times this.
SNANA_X0_FACTOR = 10 ** (0.4 * SNANA_MAG_OFFSET)

_DIRECTORY_MODELS = {"salt2_template_0.dat": sncosmo.SALT2Source, "salt3_template_0.dat": sncosmo.SALT3Source}


def load_source(model: str | os.PathLike[str] | sncosmo.Source) -> sncosmo.Source:
    """Any sncosmo source, as a copy whose parameters the caller may set.

    Parameters
    ----------
    model
        A name in sncosmo's registry, with a version if wanted (``"salt3"``, ``"salt2@2.4"``), a
        directory of SALT2 or SALT3 files, or a source.
    """
    if isinstance(model, sncosmo.Source):
        return sncosmo.get_source(model, copy=True)
    if not isinstance(model, str) or os.sep in model or any(Path(model).glob("salt[23]_template_0.dat*")):
        return _read_directory(Path(model))
    name, _, version = model.partition("@")
    with _fetching("model", model, "a name in sncosmo's list of sources, or a SALT2 or SALT3 directory"):
        return sncosmo.get_source(name, version=version or None)


def load_band(band: str | os.PathLike[str] | sncosmo.Bandpass) -> sncosmo.Bandpass:
    """A bandpass: a name in sncosmo's registry, or a text file of wavelength (Angstrom) and transmission."""
    if isinstance(band, sncosmo.Bandpass):
        return band
    if isinstance(band, str) and not (Path(band).suffix and Path(band).is_file()):
        with _fetching(
            "band", band, "one of sncosmo's names, such as lsstg; --band LABEL=NAME renames a label"
        ):
            return sncosmo.get_bandpass(band)
    try:
        return sncosmo.read_bandpass(os.fspath(band), name=os.fspath(band))
    except Exception as error:  # sncosmo's parser raises many kinds
        raise SweepError(f"{band}: expected two columns, wavelength and transmission ({error})") from None


@cache
def ab_offset(band: str, system: str) -> float:
    """What to add to a zero point (mag) in a magnitude system of sncosmo's to make it an AB one."""
    bandpass = load_band(band)
    with _fetching("magnitude system", system, "a name in sncosmo's list, such as ab or vega"):
        flux = sncosmo.get_magsystem(system).zpbandflux(bandpass)
    return float(sncosmo.get_magsystem("ab").band_flux_to_mag(flux, bandpass))


def _read_directory(folder: Path) -> sncosmo.Source:
    for template, kind in _DIRECTORY_MODELS.items():
        if (folder / template).is_file():
            try:
                return kind(modeldir=str(folder), name=folder.resolve().name)
            except OSError as error:
                raise SweepError(f"{folder}: the model is incomplete: {error}") from None
            except Exception as error:  # sncosmo's parser raises many kinds
                raise SweepError(f"{folder}: sncosmo cannot read this model: {error}") from None
    hint = "; gunzip its files" if any(folder.glob("salt[23]_template_0.dat.gz")) else ""
    raise SweepError(f"{folder}: not a model directory: it has no {' or '.join(_DIRECTORY_MODELS)}{hint}")


def _refuse_download(*_: Any) -> None:
    raise OSError("astropy's allow_internet is off")


@contextmanager
def _fetching(kind: str, name: str, expected: str) -> Iterator[None]:
    """Turn sncosmo's failures into one line, and make it obey astropy's switch for downloads."""
    if not astropy_data.allow_internet:
        # sncosmo calls urllib itself, so astropy's setting alone would not stop it.
        DATADIR._get_url = _refuse_download
    try:
        yield
    except (OSError, HTTPException, tarfile.TarError) as error:
        raise SweepError(
            f"sncosmo cannot download the {kind} {name!r} ({getattr(error, 'reason', error)}); fetch it on "
            f"a machine with a network, and copy sncosmo's data to {DATADIR.rootdir()}"
        ) from None
    except Exception as error:  # sncosmo's registry raises plain Exception
        cause = str(error).splitlines()[0].partition(" Registered names")[0]
        raise SweepError(f"cannot load the {kind} {name!r}: {cause} Expected {expected}") from None
    finally:
        vars(DATADIR).pop("_get_url", None)
