"""When two impacts tie, and when float32 is too coarse to tell.

Impacts within `TIE` of the highest tie with it, so equal sums tie whatever their rounding. An
impact within `DOUBT` of that line could fall on either side of it from one device to the next, so
that user is worked out again in float64.
"""

from typing import Any

TIE = 1e-4
DOUBT = 3e-5


def contend(impact: Any, highest: Any) -> tuple[Any, Any]:
    """Whether each impact ties with the highest, and whether that is in doubt. NumPy or JAX."""
    margin = impact - highest * (1 - TIE)
    return margin >= 0, abs(margin) < highest * DOUBT
