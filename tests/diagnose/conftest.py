import numpy as np
import pytest
import xarray as xr


@pytest.fixture
def saved():
    """Arrays of the shape (draws, steps), as ArviZ holds those of one chain."""

    def dataset(**arrays):
        axes = {name: ("chain", "draw", f"{name}_time") for name in arrays}
        return xr.Dataset({name: (axes[name], x[None]) for name, x in arrays.items()})

    return dataset


@pytest.fixture
def rng():
    return np.random.default_rng(15)
