"""How much a link counts, learned from its weight."""

import flax.linen as nn
import jax.numpy as jnp

from graphrec_jax.graph.segments import Segments

_KNOTS = 5
_PACE = 10.0  # lets a log strength move faster than the layers' weights


class Trust(nn.Module):
    """Multiplies each link's strength by the exponential of a broken line through it.

    So weights that say nothing can be levelled, and distances can be turned round. A model that
    was trained on links of one weight has no line, and counts every link once.
    """

    @nn.compact
    def __call__(self, links: Segments) -> Segments:
        has_line = self.is_initializing() or self.has_variable("params", "line")
        if links.weight is None or not has_line:
            return links.replace(weight=None)
        line = self.param("line", nn.initializers.zeros, (_KNOTS,), jnp.float32)
        place = links.weight * (_KNOTS - 1) / 2
        height = sum(line[knot] * nn.relu(1 - abs(place - knot)) for knot in range(_KNOTS))
        return links.replace(weight=links.weight * jnp.exp(_PACE * height))
