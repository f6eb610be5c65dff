import numpy as np
import pytest

import sweep


@pytest.fixture(scope="session")
def ddf():
    return sweep.read_pool("builtin:ddf")


@pytest.fixture(scope="session")
def pool(ddf):
    """A small shuffled pool, whose IDs are numbers."""
    table = ddf.sample(1200, random_state=0).reset_index(drop=True)
    return table.assign(id=(29913 + table.index).astype(str))


@pytest.fixture(scope="session")
def probabilities(pool):
    """A classifier that is good, but not perfect."""
    logits = np.where(pool["class"] == "Ia", 3, -1) + 2 * np.random.default_rng(0).standard_normal(len(pool))
    return np.round(1 / (1 + np.exp(-logits)), 4)


@pytest.fixture
def score(tmp_path, client):
    """`sweep.score`, with quick defaults."""

    def run(*args, out="scores.zarr", **options):
        defaults = {"anchor": "builtin", "trials": 4, "thresholds": [0.3, 0.5, 0.9], "client": client}
        return sweep.score(*args, out=tmp_path / out, **defaults | options)

    return run
