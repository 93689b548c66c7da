"""Our `Condensed` graph for the per-pair peer: items with the same single rating share a row."""

import math

import torch
from torch import Tensor


class Merged:
    """Rows are the items with several ratings, the merged ones, the unknown item, and a spare."""

    def __init__(
        self, user: Tensor, item: Tensor, rating: Tensor, by_item: Tensor, degree: Tensor
    ) -> None:
        self.is_single = degree[item] == 1  # [ratings]
        single, apart = self.is_single.nonzero()[:, 0], (degree > 1).nonzero()[:, 0]
        values, value = rating[single].unique(return_inverse=True)
        kinds, kind = (user[single] * len(values) + value).unique(return_inverse=True)
        first = torch.zeros_like(kinds).scatter_(0, kind, single)

        self.unknown = len(apart) + len(kinds)
        self.rows = self.unknown + 2
        self.row = torch.full_like(degree, self.unknown)  # [items]
        self.row[apart] = torch.arange(len(apart), device=item.device)
        self.row[item[single]] = len(apart) + kind
        self.degree = degree.new_zeros(self.rows).index_copy_(0, self.row, degree)

        # The last of these ratings pads a step's list, and belongs to the spare row.
        self.raters = torch.cat([by_item[~self.is_single[by_item]], first, by_item[:1]])
        self.owner = self.row[item[self.raters]]
        self.owner[-1] = self.rows - 1
        self.stays = self.is_single[self.raters[:-1]]
        self.may_hide = len(self.stays) - len(kinds)

    def visible_raters(self, visible: Tensor, hidden_share: float) -> tuple[Tensor, Tensor]:
        """Ratings and their rows, padded to a length that seven standard deviations would fit."""
        spread = math.sqrt(self.may_hide * hidden_share)
        size = len(self.stays) - max(0, int(self.may_hide * hidden_share - 7 * spread))
        kept = (visible[self.raters[:-1]] | self.stays).nonzero_static(size=size, fill_value=-1)
        return self.raters[kept[:, 0]], self.owner[kept[:, 0]]
