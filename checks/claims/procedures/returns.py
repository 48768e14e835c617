"""Read what an interval or a test has returned, in any of the forms that libraries use.

Each reader gives two floats for a sample: an interval's ends, or a p-value twice. With a `count`
of samples it gives an array of shape (count, 2). It raises `ValueError` with what is wrong.
"""

from typing import Any

import numpy as np

from martingauge.theory.language.floats import Array

ROUNDING = 1e-9  # by which a p-value that is a sum may pass 1, or one that is a difference 0
FLOATS = (float, np.float64)
EACH = " for each sample; each row is one, so reduce on axis=1"
P_VALUE = "pvalue", "p_value", "pval"  # the names that libraries give it


def _numbers(value: Any) -> Array:
    """A masked entry is NaN."""
    array = np.asanyarray(value)
    if array.dtype.kind not in "biufO" or (array.dtype.kind == "O" and None in array.ravel()):
        raise ValueError("is not made of real numbers")
    return np.array(np.ma.filled(array.astype(float), np.nan))


def interval(value: Any, count: int | None) -> Any:
    if isinstance(value, tuple) and len(value) == 2 and count is None:
        low, high = value
        if type(low) in FLOATS and type(high) in FLOATS:
            return low, high
    for method in ("proportion_ci", "confidence_interval", "conf_int"):
        if callable(getattr(value, method, None)):
            raise ValueError(f"is not an interval; call its {method}()")
    value = getattr(value, "confidence_interval", value)  # of scipy.stats.bootstrap
    if hasattr(value, "low") and hasattr(value, "high"):
        value = value.low, value.high
    if isinstance(value, tuple | list) and len(value) == 2:
        ends = np.stack(np.broadcast_arrays(*(_numbers(end).squeeze() for end in value)), axis=-1)
    else:
        ends = _numbers(value).squeeze()
    ends = ends.T if ends.shape == (2, count) else ends
    if ends.shape != ((count, 2) if count else (2,)):
        raise ValueError(f"is not (low, high){EACH if count else ''}")
    return ends


def p_value(value: Any, count: int | None) -> Any:
    """A rejection, given as a bool, is −∞. An acceptance is ∞."""
    if count is None and type(value) in FLOATS and 0 <= value <= 1:
        return value, value
    if count is None and type(value) in (bool, np.bool_):
        return (-np.inf, -np.inf) if value else (np.inf, np.inf)
    if name := next((x for x in P_VALUE if hasattr(value, x)), None):
        value = getattr(value, name)
    elif hasattr(value, "_fields"):
        raise ValueError(f"has no field named {' or '.join(P_VALUE)}")
    elif isinstance(value, tuple) and len(value) in (2, 3):  # statsmodels': statistic, p-value, df
        value = value[1]
    p = _numbers(value).squeeze()
    if p.shape != ((count,) if count else ()):
        raise ValueError(f"is not one p-value or bool{EACH if count else ''}")
    if np.asarray(value).dtype.kind == "b":
        p = np.where(np.isnan(p), p, np.where(p, -np.inf, np.inf))
    elif (abs(p - 0.5) > 0.5 + ROUNDING).any():
        raise ValueError("is a p-value outside [0, 1]")
    elif np.asarray(value).dtype.kind in "iu" and (p == 0).any():
        raise ValueError("may be a p-value of 0 or an acceptance; return a float or a bool")
    return np.stack([p, p], axis=-1)
