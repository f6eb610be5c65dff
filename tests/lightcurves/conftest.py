import pandas as pd
import pytest
from astropy.utils.data import conf
from sncosmo.builtins import DATADIR

from sweep.lightcurves.models import load_source
from tests.lightcurves import analytic


@pytest.fixture(scope="module", autouse=True)
def _no_downloads():
    with conf.set_temp("allow_internet", False):
        yield


@pytest.fixture(scope="session")
def offline(tmp_path_factory):
    """Environment variables under which a command's sncosmo has no data, and may download none."""
    home = tmp_path_factory.mktemp("offline")
    (home / "astropy").mkdir()
    (home / "astropy" / "astropy.cfg").write_text("[utils.data]\nallow_internet = False\n")
    folders = {"XDG_CONFIG_HOME": home, "ASTROPY_CONFIG_DIR": home / "astropy", "SNCOSMO_DATA_DIR": home}
    return {name: str(folder) for name, folder in folders.items()}


@pytest.fixture
def real_models(shared, offline, monkeypatch):
    """Give sncosmo the published models and bands. Returns the environment that does so for a command."""
    monkeypatch.setattr(DATADIR, "_checked_rootdir", str(shared / "data" / "sncosmo"))
    return offline | {"SNCOSMO_DATA_DIR": DATADIR.rootdir()}


@pytest.fixture(scope="session")
def analytic_models(tmp_path_factory):
    """The analytic model's directory, by kind."""
    return {kind: analytic.write_model(tmp_path_factory.mktemp(kind), kind) for kind in ("salt2", "salt3")}


@pytest.fixture(scope="session")
def analytic_source(analytic_models):
    return load_source(analytic_models["salt2"])


@pytest.fixture(scope="session")
def observed(analytic_source):
    """Photometry and metadata of 60 SNe Ia and 6 SNe II. Tests must not change them."""
    parts = analytic.observe(analytic_source, 60), analytic.observe(analytic.contaminant(), 6, seed=1)
    return tuple(pd.concat(tables, ignore_index=True) for tables in zip(*parts, strict=True))
