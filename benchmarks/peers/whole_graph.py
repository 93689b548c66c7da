"""The whole-graph peers: our targets, loss, Adam, warm-up, weight average and validation."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from graphrec_jax.bench.task import Task

from .base import Peer
from .edges import FREQUENT, View, Viewer
from .groups import KERNELS, Scatter
from .layers import Weights
from .network import terms

_WARM_UP_STEPS = 5
_MAX_GAIN = 1.5
_PENALTY_SCALES = {
    "user_taste/own": 0.5,
    "item_taste/own": 2.0,
    "user_taste/sent": 1.0,
    "item_taste/sent": 1.0,
}
_PRESENCE_SCALE = 2.0  # for the first half of user_taste/sent


class WholeGraph(Peer):
    def __init__(
        self,
        task: Task,
        weights: dict[str, Any],
        device: str = "cpu",
        *,
        per_pair: bool,
        kernel: str = "bags",
        compiled: bool = False,
    ) -> None:
        super().__init__(task, weights, device)
        self.per_pair, self.groups = per_pair, KERNELS[kernel]
        self.viewer = Viewer(self.edges, self.groups, per_pair)
        self.targets_per_step = max(1, len(self.edges) // task.settings.one_in)
        self.variance = float(self.edges.rating.var(correction=0)) or 1.0
        self.scale = float(self.edges.rating.min()), float(self.edges.rating.max())
        self.replayed: list[Tensor] = []

        self.whole = self.viewer.without(self.edges.key[:0])
        valid = task.valid
        user, item, self.valid_rating = (
            torch.tensor(column, device=self.device)
            for column in (valid.user_index, valid.item_index, valid.rating)
        )
        self.valid = (
            Scatter(user.long(), self.edges.users),
            Scatter(self.viewer.item_row[item.long()], self.viewer.item_rows),
        )
        self.loss = self._loss
        if compiled:
            mode = "reduce-overhead" if self.device.type == "cuda" else None  # CUDA graphs
            self.loss = torch.compile(self._loss, fullgraph=True, dynamic=False, mode=mode)
        self.wait()

    def restart(self, evaluate_every: int) -> None:
        settings, self.evaluate_every, self.steps = self.task.settings, evaluate_every, 0
        self.weights = self.fresh_weights()
        self.average = {name: w.detach().clone() for name, w in self.weights.items()}
        layers = [w for name, w in self.weights.items() if not name.endswith("/table")]
        degree = torch.cat([self.edges.user_degree, self.edges.item_degree])
        sparsity = 1 + 3 * int(degree[degree < FREQUENT].sum()) / len(self.edges)
        decay = 2 * settings.table_penalty * sparsity / len(self.edges)
        decay *= min(1, max(0.6, (len(self.edges) / 200_000) ** 0.22))
        groups = [{"params": layers, "full_rate": settings.learning_rate}] + [
            {
                "params": [self.weights[f"{name}/table"]],
                "full_rate": settings.table_learning_rate,
                "weight_decay": decay * scale,
            }
            for name, scale in _PENALTY_SCALES.items()
        ]
        self.presence_decay = decay * (_PRESENCE_SCALE - _PENALTY_SCALES["user_taste/sent"])
        self.optimiser = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)
        self.wait()

    def replay(self, targets: Any) -> None:
        """Use these users and items, `[steps, 2, targets]`, as the first steps' targets."""
        self.replayed = [self.edges.find(user, item) for user, item in targets]

    def step(self) -> Tensor:
        edges = self.edges
        drawn = self.replayed[self.steps] if self.steps < len(self.replayed) else self._draw()
        user = self.groups(edges.user[drawn], edges.users)
        item = self.groups(self.viewer.target_items(drawn), self.viewer.item_rows)
        self.optimiser.zero_grad()
        loss = self.loss(self.weights, self.viewer.without(drawn), user, item, edges.rating[drawn])
        (loss / self.variance).backward()
        sent = self.weights["user_taste/sent/table"]
        sent.grad.chunk(2, -1)[0].add_(sent.detach().chunk(2, -1)[0], alpha=self.presence_decay)

        for group in self.optimiser.param_groups:
            group["lr"] = group["full_rate"] * min(1, (self.steps + 1) / _WARM_UP_STEPS)
        self.optimiser.step()
        kept = min(self.task.settings.average_decay, self.steps / (self.steps + _WARM_UP_STEPS))
        with torch.no_grad():
            torch._foreach_lerp_([*self.average.values()], [*self.weights.values()], 1 - kept)
        self.steps += 1
        return loss.detach()

    def evaluations(self) -> Iterator[tuple[int, float]]:
        while (left := self.task.settings.max_steps - self.steps) > 0:
            self.advance(min(left, self.evaluate_every))
            yield self.steps, self._validation_rmse()

    @torch.no_grad()
    def valid_terms(self) -> tuple[Tensor, Tensor]:
        with self.autocast():
            return terms(self.average, self.whole, *self.valid, self.per_pair)

    def _validation_rmse(self) -> float:
        (base, interaction), rating = self.valid_terms(), self.valid_rating
        gain = (rating - base) @ interaction / (interaction @ interaction)
        predicted = base + gain.nan_to_num(1).clamp(0, _MAX_GAIN) * interaction
        return float((predicted.clamp(*self.scale) - rating).square().mean().sqrt())

    def _draw(self) -> Tensor:
        """One target from each run of `one_in` consecutive ratings."""
        run = min(self.task.settings.one_in, len(self.edges))
        start = torch.arange(self.targets_per_step, device=self.device) * run
        return start + torch.randint_like(start, run)

    def _loss(self, w: Weights, view: View, user: Scatter, item: Scatter, rating: Tensor) -> Tensor:
        with self.autocast():
            base, interaction = terms(w, view, user, item, self.per_pair)
        return (base + interaction - rating).square().mean()
