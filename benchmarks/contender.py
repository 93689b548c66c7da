"""Our contender, with what a peer needs to start from the same weights and take the same steps."""

from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict
from numpy.typing import NDArray

from graphrec_jax.bench import contender
from graphrec_jax.graph.targets import sample_targets
from graphrec_jax.train.step import step_keys


class Ours(contender.Ours):
    def initial_weights(self) -> dict[str, NDArray[Any]]:
        """The parameters by path, and under `vocabulary/` what their rows stand for."""
        self.restart(self.task.settings.evaluate_every)
        state = self.trainer.states[0]
        known, train = self.graph.vocabulary, self.task.train
        vocabulary = {
            "levels": known.scale.levels,
            "user_rank": np.asarray(known.users.rank)[: len(train.users)],
            "item_rank": np.asarray(known.items.rank)[: len(train.items)],
        }
        tree = flatten_dict({**state.params, "vocabulary": vocabulary}, sep="/")
        return {name: np.array(value) for name, value in tree.items()}

    def drawn_targets(self, steps: int) -> NDArray[np.int32]:
        """The user and item of each target in the first steps, `[steps, 2, targets]`."""

        @jax.jit
        def draw(graph: Any, key: jax.Array, step: int) -> tuple[jax.Array, jax.Array]:
            _, targets = sample_targets(step_keys(key, step)[0], graph, self.task.settings.one_in)
            return targets.user_index, targets.item_index

        return np.array(
            [draw(self.graph, self.trainer.states[0].key, step) for step in range(steps)]
        )
