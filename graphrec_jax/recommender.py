"""The trained model as users hold it: their ids in, predictions out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.errors import InputError
from graphrec_jax.report import Report
from graphrec_jax.settings import Settings
from graphrec_jax.training.predict import Predictor


class Recommender:
    def __init__(
        self, data: Dataset, settings: Settings, predictor: Predictor, report: Report
    ) -> None:
        self.data, self.settings, self.report = data, settings, report
        self._predictor = predictor

    def predict(self, users: Any, items: Any) -> NDArray[np.float32]:
        """The predicted rating of each (user, item) pair, `[n]`."""
        user_index, item_index = self.data.users.lookup(users), self.data.items.lookup(items)
        if len(user_index) != len(item_index):
            raise InputError(f"{len(user_index)} users and {len(item_index)} items do not pair up")
        return self._predictor.predict(user_index, item_index)
