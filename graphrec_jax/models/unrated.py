"""The ratings' model of a run that only ranks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Unrated:
    def predict_with_fallback(self, user_index: Any, item_index: Any) -> tuple[NDArray[Any], None]:
        return np.full(np.broadcast(user_index, item_index).shape, np.nan, np.float32), None
