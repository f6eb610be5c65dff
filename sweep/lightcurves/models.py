"""sncosmo's models, bandpasses and magnitude systems, and the scale that SNANA gives x0.

Importing sncosmo and parsing its files take half of a small fit's time. So it is imported only by the
functions that use it, and a fit calls those through `engine.second_process.aside`.
"""

import os
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from sweep.errors import SweepError
from sweep.lightcurves.model_info import SNANA_MAG_OFFSET, model_kind

if TYPE_CHECKING:
    import sncosmo

    from sweep.kernels.compiler import Floats

#: The model with which Malz et al. fitted PLAsTiCC; SNANA calls it SALT2.WFIRST-H17.
DEFAULT_MODEL = "salt2-extended-h17"
#: x0 on SNANA's scale, which pools use, is sncosmo's x0 times this.
SNANA_X0_FACTOR = 10 ** (0.4 * SNANA_MAG_OFFSET)
#: Milky Way dust laws, all at R_V = 3.1, with their classes in sncosmo.
DUST_LAWS = {"od94": "OD94Dust", "f99": "F99Dust", "ccm89": "CCM89Dust"}
DEFAULT_DUST = "od94"
#: No band that a telescope sees through has a mean wavelength below this (Angstrom).
_BLUEST_BAND = 1000.0

#: What `load_source` takes.
Model: TypeAlias = "str | os.PathLike[str] | sncosmo.Source"


class Band(NamedTuple):
    """A band under a name of its own, moved `shift` Angstrom to the red.

    `curve` is a name or file for `load_band`, or wavelengths (Angstrom) and the transmission at each.
    """

    name: str
    curve: "str | tuple[Floats, Floats]"
    shift: float


def load_source(model: Model) -> "sncosmo.Source":
    """Any sncosmo source, as a copy whose parameters the caller may set.

    Parameters
    ----------
    model
        A name in sncosmo's registry, with a version if wanted (``"salt3"``, ``"salt2@2.4"``), a
        directory of SALT2 or SALT3 files, or a source.
    """
    import sncosmo

    if isinstance(model, sncosmo.Source):
        return sncosmo.get_source(model, copy=True)
    if not isinstance(model, str) or os.sep in model or model_kind(Path(model)):
        from sweep.lightcurves.model_folder import read_model_folder

        return read_model_folder(Path(model))
    name, _, version = model.partition("@")
    with _fetching("model", model, "a name in sncosmo's list of sources, or a SALT2 or SALT3 directory"):
        return sncosmo.get_source(name, version=version or None)


def load_band(band: str | os.PathLike[str] | Band) -> "sncosmo.Bandpass":
    """A bandpass: a name in sncosmo's registry, or a text file of wavelength (Angstrom) and transmission."""
    import sncosmo

    if isinstance(band, Band):
        unmoved = load_band(band.curve) if isinstance(band.curve, str) else sncosmo.Bandpass(*band.curve)
        return sncosmo.Bandpass(unmoved.wave + band.shift, unmoved.trans, name=band.name)
    if isinstance(band, str) and not (Path(band).suffix and Path(band).is_file()):
        with _fetching(
            "band", band, "one of sncosmo's names, such as lsstg; --band LABEL=NAME renames a label"
        ):
            return sncosmo.get_bandpass(band)
    try:
        bandpass = sncosmo.read_bandpass(os.fspath(band), name=os.fspath(band))
    except Exception as error:  # sncosmo's parser raises many kinds
        raise SweepError(f"{band}: expected two columns, wavelength and transmission ({error})") from None
    if bandpass.wave_eff < _BLUEST_BAND:
        unit = "nanometres" if bandpass.wave_eff > 100 else "microns"
        raise SweepError(
            f"{band}: its mean wavelength is {bandpass.wave_eff:.4g}, so it is probably in {unit}; "
            "give wavelengths in Angstrom"
        )
    return bandpass


def load_dust(law: str) -> "sncosmo.PropagationEffect":
    """One of `DUST_LAWS`, at an E(B-V) of 1."""
    import sncosmo

    dust = getattr(sncosmo, DUST_LAWS[law])()
    dust.set(ebv=1.0)
    return dust


def ab_offset(band: str | Band, system: str) -> float:
    """What to add to a zero point (mag) in a magnitude system of sncosmo's to make it an AB one."""
    import sncosmo

    bandpass = load_band(band)
    with _fetching("magnitude system", system, "a name in sncosmo's list, such as ab or vega"):
        flux = sncosmo.get_magsystem(system).zpbandflux(bandpass)
    return float(sncosmo.get_magsystem("ab").band_flux_to_mag(flux, bandpass))


def _refuse_download(*_: Any) -> None:
    raise OSError("astropy's allow_internet is off")


@contextmanager
def _fetching(kind: str, name: str, expected: str) -> Iterator[None]:
    """Turn sncosmo's failures into one line, and make it obey astropy's switch for downloads."""
    from astropy.utils.data import conf as astropy_data
    from sncosmo.builtins import DATADIR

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
