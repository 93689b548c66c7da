"""The user's own ids, and the dense indices that stand for them in arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Ids:
    """Distinct labels. Index `i` in any array stands for `labels[i]`."""

    labels: pd.Index

    def __len__(self) -> int:
        return len(self.labels)

    def lookup(self, ids: Any) -> NDArray[np.int32]:
        """The index of each id, `[n]`, or -1 where it is unknown. `1` and `"1"` are one id."""
        return self.labels.astype(str).get_indexer(pd.Index(ids).astype(str)).astype(np.int32)
