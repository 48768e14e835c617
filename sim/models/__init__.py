"""Everything that needs PyMC. Importing it takes seconds, so the rest of `sim` does so on demand.

PyMC is imported here first, without its notices of a coming ArviZ and of a missing C compiler:
neither concerns a loop that numba compiles.
"""

import logging
import warnings

_logger = logging.getLogger("pytensor.configdefaults")
_was_disabled, _logger.disabled = _logger.disabled, True
with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)
    import pymc  # noqa: F401
_logger.disabled = _was_disabled
