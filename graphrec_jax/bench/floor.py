"""The bytes that one training step must move, if caches make every gather free."""

import numpy as np

from graphrec_jax.data.dataset import Dataset, Indices

# An activation is written, read forward and read backward; its gradient is written and read.
_PASSES = 5
_PAIR_ARRAYS = 2  # the message and its attention key
_NODE_ARRAYS = 4  # the query, the weighted sum, the encoding and its half of the head
_EDGE_BYTES = 2 * 4 + _PASSES * 4  # an index read twice, and a float32 attention weight
# The weight, Adam's two moments, the average and the gradient are each read and written.
_PARAMETER_BYTES = 10 * 4


def step_bytes(train: Dataset, level: Indices, row_bytes: int, parameters: int) -> int:
    """`level` is each rating's, `[ratings]`, and `row_bytes` the size of one `[d]` activation."""
    pairs = sum(
        np.count_nonzero(np.bincount(node.astype(np.int64) * (int(level.max()) + 1) + level))
        for node in (train.user_index, train.item_index)
    )
    rows = _PAIR_ARRAYS * int(pairs) + _NODE_ARRAYS * (len(train.users) + len(train.items))
    edges = 2 * len(train) + len(train.truster)
    return _PASSES * rows * row_bytes + _EDGE_BYTES * edges + _PARAMETER_BYTES * parameters
