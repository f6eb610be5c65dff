import itertools

import pytest

import sweep


@pytest.fixture(scope="session")
def run(client, tmp_path_factory):
    """Sweep into a new cube, and return it loaded, with its path."""
    folder, numbers = tmp_path_factory.mktemp("cubes"), itertools.count()

    def run(spec):
        path = folder / f"{next(numbers)}.zarr"
        return sweep.run(spec, path, client).compute(scheduler="synchronous"), path

    return run
