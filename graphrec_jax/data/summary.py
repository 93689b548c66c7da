"""What a `Dataset` holds, in numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphrec_jax.data.dataset import Dataset


def summarize(data: Dataset) -> dict[str, Any]:
    """Counts, the scale and degrees. A degree summary covers the nodes that have an edge."""
    ratings = np.bincount(data.user_index, minlength=len(data.users))
    trusted = np.bincount(data.truster, minlength=len(data.users))
    trusters = np.bincount(data.trustee, minlength=len(data.users))
    raters = np.bincount(data.item_index, minlength=len(data.items))
    rating_users = ratings > 0
    return {
        "users": int(rating_users.sum()),
        "users_without_ratings": int((~rating_users).sum()),
        "items": int((raters > 0).sum()),
        "ratings": len(data),
        "has_ratings": data.has_ratings,
        "links": len(data.truster),
        "link_weights": None if data.link_weight is None else _range(data.link_weight),
        "factors": len(data.factors),
        **{f"rating_{end}": value for end, value in _range(data.rating).items()},
        "rating_mean": float(data.rating.mean(dtype=np.float64)),
        "rating_levels": len(np.unique(data.rating)),
        "share_of_users_with_links": float(((trusted + trusters)[rating_users] > 0).mean()),
        "degrees": {
            "ratings_per_user": _spread(ratings),
            "ratings_per_item": _spread(raters),
            "links_from_user": _spread(trusted),
            "links_to_user": _spread(trusters),
            "factors_per_item": _spread(np.bincount(data.factor_item)),
        },
        "dropped": dict(data.dropped),
    }


def _range(values: NDArray[np.float32]) -> dict[str, float]:
    """Through text, so that 0.1 is not shown as 0.10000000149."""
    return {"min": float(str(values.min())), "max": float(str(values.max()))}


def _spread(degrees: NDArray[np.intp]) -> dict[str, float] | None:
    degrees = degrees[degrees > 0]
    if not len(degrees):
        return None
    return {
        "min": int(degrees.min()),
        "median": float(np.median(degrees)),
        "mean": float(degrees.mean()),
        "p99": int(np.quantile(degrees, 0.99, method="higher")),
        "max": int(degrees.max()),
    }
