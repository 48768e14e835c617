"""A few rows that stand for many: the anchors of a fit, or the points of a plot."""

import numpy as np
from numpy.typing import NDArray


def thinned(n: int, most: int) -> NDArray[np.intp]:
    """At most `most` of n rows, evenly spread."""
    return np.linspace(0, n - 1, min(n, most)).round().astype(np.intp)
