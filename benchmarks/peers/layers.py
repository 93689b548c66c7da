"""The layers that all three peers share, over our parameters under their own paths."""

import torch
from torch import Tensor

Weights = dict[str, Tensor]


def affine(x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
    return torch.nn.functional.linear(x, kernel.T, bias)


def linear(w: Weights, name: str, x: Tensor) -> Tensor:
    return affine(x, w[f"{name}/kernel"], w.get(f"{name}/bias"))


def message(w: Weights, name: str, node: Tensor, opinion: Tensor) -> Tensor:
    """`MLP([node, e_r])`, with both layers applied to each row."""
    kernel = torch.cat([w[f"{name}/node/kernel"], w[f"{name}/opinion/kernel"]])
    hidden = affine(torch.cat([node, opinion], -1), kernel, w[f"{name}/node/bias"])
    return linear(w, f"{name}/output", hidden.relu_()).relu_()


def score(w: Weights, name: str, sent: Tensor, query: Tensor) -> Tensor:
    """`w2ᵀ σ(W1 [message, query] + b1)`, with the layer applied to each row."""
    name = f"{name}/attention"
    kernel = torch.cat([w[f"{name}/key/kernel"], w[f"{name}/query/kernel"]])
    hidden = affine(torch.cat([sent, query], -1), kernel, w[f"{name}/query/bias"])
    return (hidden.relu_() @ w[f"{name}/w2"]).float()


def combine(w: Weights, h: Tensor) -> Tensor:
    """`MLP([hI, hS])`."""
    return linear(w, "h_output", linear(w, "h_hidden", h).relu_()).relu_()


def head(w: Weights, from_user: Tensor, from_item: Tensor) -> Tensor:
    hidden = linear(w, "head/hidden", (from_user + from_item).relu_()).relu_()
    with torch.autocast(hidden.device.type, enabled=False):
        return linear(w, "head/w", hidden.float())
