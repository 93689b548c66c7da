"""How much a link counts, learned from its weight."""

import flax.linen as nn
import jax.numpy as jnp

from graphrec_jax.graph.segments import Segments

_KNOTS = 9
_FIRST_SLOPE = 2.0  # of the logit, so that a heavier link starts by counting more
_PACE = 15.0  # lets a logit move faster than the layers' weights


class Trust(nn.Module):
    """Each link counts from 0 to 2 times, by a logit that is a broken line through its quantile.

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
        logit = _FIRST_SLOPE * (links.weight - 1) + _PACE * height
        return links.replace(weight=2 * nn.sigmoid(logit))
