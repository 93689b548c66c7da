"""The graph as flat edge lists, with no padding. A step drops its targets' edges outright."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from graphrec_jax.data.dataset import Dataset

from .groups import Scatter
from .merged import Merged

FREQUENT = 3  # training ratings that earn a node its taste vectors


class Relation(NamedTuple):
    """Edges in order of their owner."""

    owner: Scatter
    source: Scatter  # the row that an edge reads: its pair's, or else its neighbour's
    neighbour: Tensor  # [edges]
    rating: Tensor | None = None  # [edges]
    # What each message is made of. There is a message for each pair, or else for each edge.
    node: Scatter | None = None
    level: Scatter | None = None
    frequent: Scatter | None = (
        None  # the nodes of the first pairs: all frequent ones', and one more
    )


class Nodes(NamedTuple):
    degree: Tensor  # float32 [nodes], in the whole training graph
    frequent: Tensor  # the nodes that have a row in the taste tables, in the order of those rows


class View(NamedTuple):
    """What one forward pass reads."""

    rated: Relation
    raters: Relation
    trusted: Relation | None
    users: Nodes
    items: Nodes
    levels: Tensor  # [levels]
    visible_share: float


class Edges:
    """The training ratings, sorted by user and then item, and the links."""

    def __init__(self, train: Dataset, weights: dict[str, Any], device: torch.device) -> None:
        def put(array: Any, dtype: torch.dtype = torch.int64) -> Tensor:
            return torch.tensor(array, dtype=dtype, device=device)

        self.users, self.items = len(train.users), len(train.items)
        self.key, order = (put(train.user_index) * self.items + put(train.item_index)).sort()
        self.user, self.item = self.key // self.items, self.key % self.items
        self.rating = put(train.rating, torch.float32)[order]
        self.levels = put(weights["vocabulary/levels"], torch.float32)
        self.level = torch.bucketize(self.rating, (self.levels[1:] + self.levels[:-1]) / 2)
        self.by_item = self.item.sort(stable=True).indices
        self.truster, order = put(train.truster).sort(stable=True)
        self.trustee = put(train.trustee)[order]
        self.user_degree = self.user.bincount(minlength=self.users)
        self.item_degree = self.item.bincount(minlength=self.items)
        self.user_rank = put(weights["vocabulary/user_rank"])
        self.item_rank = put(weights["vocabulary/item_rank"])

    def __len__(self) -> int:
        return len(self.key)

    def find(self, user: Any, item: Any) -> Tensor:
        """The numbers of the ratings with these users and items."""
        user, item = (torch.as_tensor(x, device=self.key.device).long() for x in (user, item))
        return torch.searchsorted(self.key, user * self.items + item)


class Viewer:
    """Makes each step's `View`. What no step changes is laid out once."""

    def __init__(self, edges: Edges, groups: type[Scatter], per_pair: bool) -> None:
        self.edges, self.groups = edges, groups
        self.trusted = None
        if len(edges.truster):
            owner = groups(edges.truster, edges.users, ordered=True)
            self.trusted = Relation(owner, groups(edges.trustee, edges.users), edges.trustee)
        self.users = _nodes(edges.user_degree, edges.user_rank)
        self.items = _nodes(edges.item_degree, edges.item_rank)
        self.merged, self.item_row = None, torch.arange(edges.items, device=edges.item.device)
        ratings = edges.user, edges.item, edges.rating, edges.by_item, edges.item_degree
        if per_pair and (merged := Merged(*ratings)).rows <= 0.8 * edges.items:
            self.merged, self.item_row = merged, merged.row
            self.items = Nodes(merged.degree.float(), merged.row[self.items.frequent])
        self.item, self.item_rows = self.item_row[edges.item], len(self.items.degree)
        self.item_pairs = self._pairs(self.item, self.items) if per_pair else None
        self.user_pairs = self._pairs(edges.user, self.users) if per_pair else None

    def without(self, hidden: Tensor) -> View:
        """The graph less the ratings with these distinct numbers."""
        edges, size = self.edges, len(self.edges) - len(hidden)
        visible = torch.ones_like(edges.key, dtype=torch.bool).index_fill_(0, hidden, False)
        by_user = visible.nonzero_static(size=size)[:, 0]
        if self.merged:
            by_item, item = self.merged.visible_raters(visible, len(hidden) / len(edges))
        else:
            by_item = edges.by_item[visible[edges.by_item].nonzero_static(size=size)[:, 0]]
            item = self.item.index_select(0, by_item)
        user, items = edges.user.index_select(0, by_user), self.item_rows
        return View(
            self._relation(by_user, user, edges.users, self.item, items, self.item_pairs),
            self._relation(by_item, item, items, edges.user, edges.users, self.user_pairs),
            self.trusted,
            self.users,
            self.items,
            edges.levels,
            size / len(edges),
        )

    def target_items(self, hidden: Tensor) -> Tensor:
        """The rows of these ratings' items, in the graph without them."""
        if self.merged is None:
            return self.item[hidden]
        return self.item[hidden].masked_fill_(self.merged.is_single[hidden], self.merged.unknown)

    def _pairs(self, node: Tensor, nodes: Nodes) -> tuple[Tensor, Scatter, Scatter, Scatter]:
        """Each rating's pair; each pair's node and level; and the first pairs' rows in a table."""
        levels, count, table = len(self.edges.levels), len(nodes.degree), len(nodes.frequent)
        is_rare = nodes.degree[node] < FREQUENT
        key = (is_rare * count + node) * levels + self.edges.level
        pairs, of_edge = key.unique(return_inverse=True)
        of_pair = pairs // levels % count
        row = node.new_full((count,), table)  # a rare node reads a row of zeros after the table
        row[nodes.frequent] = torch.arange(table, device=node.device)
        first = int((pairs < count * levels).sum()) + 1
        return (
            of_edge,
            self.groups(of_pair, count),
            self.groups(pairs % levels, levels),
            self.groups(row[of_pair[:first]], table + 1),
        )

    def _relation(
        self, kept: Tensor, owner: Tensor, owners: int, other: Tensor, others: int, pairs: Any
    ) -> Relation:
        groups, edges, neighbour = self.groups, self.edges, other.index_select(0, kept)
        if pairs is None:
            source = node = groups(neighbour, others)
            level, frequent = groups(edges.level.index_select(0, kept), len(edges.levels)), None
        else:
            of_edge, node, level, frequent = pairs
            source = groups(of_edge.index_select(0, kept), len(node.index))
        owned = groups(owner, owners, ordered=True)
        return Relation(
            owned, source, neighbour, edges.rating.index_select(0, kept), node, level, frequent
        )


def _nodes(degree: Tensor, rank: Tensor) -> Nodes:
    return Nodes(degree.float(), rank.argsort()[: int((degree >= FREQUENT).sum())])
