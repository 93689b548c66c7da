"""The default GraphRec on a whole graph. The two peers differ only where `per_pair` is read."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from .edges import FREQUENT, Nodes, Relation, View
from .evidence import evidence
from .groups import Scatter
from .layers import Weights, affine, combine, head, linear, message, score


class Described(NamedTuple):
    """`p` or `q`: a linear map of seven numbers for each node."""

    name: str
    summary: Tensor  # [nodes, 7]
    rows: Tensor  # [nodes, d]

    def folded(self, w: Weights, layer: str) -> tuple[Tensor, Tensor]:
        """The kernel and bias that take the summary straight to `layer`'s output."""
        kernel = w[f"{self.name}/kernel"] @ w[f"{layer}/kernel"]
        return kernel, linear(w, layer, w[f"{self.name}/bias"])


def terms(
    w: Weights, view: View, user: Scatter, item: Scatter, per_pair: bool
) -> tuple[Tensor, Tensor]:
    """The base rating and the interaction of each (user, item), both `[n]`."""
    known = evidence(w, view)
    p = Described("p", known.user_summary, linear(w, "p", known.user_summary))
    q = Described("q", known.item_summary, linear(w, "q", known.item_summary))
    h_item = _rating_aggregation(w, "alpha", "x", view.rated, q, p, per_pair) + p.rows
    z = _rating_aggregation(w, "mu", "f", view.raters, p, q, per_pair) + q.rows

    level = (view.levels - known.mean) / known.deviation
    user_taste = _taste(
        w, "user_taste", view, view.rated, view.users, view.items, level, known.item_rough, per_pair
    )
    item_taste = _taste(
        w,
        "item_taste",
        view,
        view.raters,
        view.items,
        view.users,
        level,
        known.user_rough,
        per_pair,
    )

    h, links = h_item, view.trusted
    if links is not None:
        sent = h_item if per_pair else links.source.gather(h_item)
        h_social = _attend(w, "beta", links, sent, p, per_pair)
        h = torch.cat([h_item, h_social], -1)
        friends = links.owner.weighted_sum(None, user_taste, links.source)
        count = links.owner.sum(torch.ones_like(links.neighbour))
        user_taste = user_taste + w["influence"] * friends / (count[:, None] + torch.e)
    h = combine(w, h) + h_item

    out = head(w, user.gather(linear(w, "head_user", h)), _item_half(w, z, item))
    bias = user.gather(known.user_bias) + item.gather(known.item_bias)
    dot = (user.gather(user_taste) * item.gather(item_taste)).sum(-1)
    base = bias * (1 + out[:, 1]) + out[:, 0]
    return known.mean + known.deviation * base, known.deviation * dot


def _item_half(w: Weights, z: Tensor, item: Scatter) -> Tensor:
    """The items' half of the head's first layer, on the items or the targets: the fewer."""
    if len(item.index) < len(z):
        return linear(w, "head_item", item.gather(z))
    return item.gather(linear(w, "head_item", z))


def _rating_aggregation(
    w: Weights,
    name: str,
    mlp: str,
    edges: Relation,
    nodes: Described,
    query: Described,
    per_pair: bool,
) -> Tensor:
    if per_pair:
        kernel, bias = nodes.folded(w, f"{mlp}/node")
        kernel = torch.cat([kernel, linear(w, f"{mlp}/opinion", w["e"]) + bias])
        level = edges.level.index[:, None] == torch.arange(len(w["e"]), device=kernel.device)
        hidden = torch.cat([nodes.summary.index_select(0, edges.node.index), level], -1) @ kernel
        sent = linear(w, f"{mlp}/output", hidden.relu_()).relu_()
    else:
        sent = message(
            w, mlp, edges.node.gather(nodes.rows), edges.level.gather(w["e"].to(nodes.rows.dtype))
        )
    return _attend(w, name, edges, sent, query, per_pair)


def _attend(
    w: Weights, name: str, edges: Relation, sent: Tensor, query: Described, per_pair: bool
) -> Tensor:
    """`sent` has a row for each source if `per_pair`, and else for each edge."""
    owner = edges.owner
    if per_pair:
        hidden = edges.source.gather(linear(w, f"{name}/attention/key", sent))
        hidden = hidden + owner.gather(
            affine(query.summary, *query.folded(w, f"{name}/attention/query"))
        )
        scores = (hidden.relu_() @ w[f"{name}/attention/w2"]).float()
    else:
        scores = score(w, name, sent, owner.gather(query.rows))

    null = w[f"{name}/null_score"]
    peak = null.detach().repeat(owner.count).scatter_reduce(0, owner.index, scores.detach(), "amax")
    mass = (scores - owner.gather(peak)).exp()
    weights = mass / owner.gather(owner.sum(mass) + (null - peak).exp())
    summed = owner.weighted_sum(weights, sent, edges.source if per_pair else None)
    return linear(w, f"{name}/output", summed).relu_()


def _taste(
    w: Weights,
    name: str,
    view: View,
    edges: Relation,
    owners: Nodes,
    others: Nodes,
    level: Tensor,  # [levels], standardised
    their_bias: Tensor,  # [others]
    per_pair: bool,
) -> Tensor:
    def for_all(nodes: Nodes, rows: Tensor) -> Tensor:
        return rows.new_zeros(len(nodes.degree), rows.shape[1]).index_copy(0, nodes.frequent, rows)

    presence, slope = w[f"{name}/sent/table"][: len(others.frequent)].chunk(2, -1)
    degree = others.degree[others.frequent, None]
    shared = (degree * presence).sum(0) / degree.sum().clamp(min=1)
    presence = ((degree + 1) / 50) ** -0.25 * (presence - shared)
    residual = edges.level.gather(level) - edges.node.gather(their_bias)
    if per_pair:
        first = edges.frequent
        presence, slope = (first.gather(pad(rows, (0, 0, 0, 1))) for rows in (presence, slope))
        sent = presence.addcmul(residual[: len(presence), None] / 2, slope)
        summed = edges.owner.weighted_sum(None, sent, edges.source.first(len(sent)))
    else:
        presence, slope = for_all(others, presence), for_all(others, slope)
        summed = edges.owner.weighted_sum(None, presence, edges.source)
        summed = summed + edges.owner.weighted_sum(residual / 2, slope, edges.source)

    count = edges.owner.sum((others.degree >= FREQUENT).index_select(0, edges.neighbour))
    summed = summed * ((count + 5) * view.visible_share).rsqrt()[:, None]
    own = w[f"{name}/own/table"][: len(owners.frequent)]
    return summed.index_add(0, owners.frequent, own, alpha=0.5)
