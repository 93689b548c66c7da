"""The matrix product of every layer, many rows times a small kernel, and its gradient."""

import math
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp

from graphrec_jax.graph.mesh import mesh_of
from graphrec_jax.ops.compiler import on_cpu, on_gpu
from graphrec_jax.ops.rows import row_sums
from graphrec_jax.ops.walk import in_types_of

_FEW = 1024  # numbers in a product's left side that mark it as one of weights
_NARROW = 32
_CPU_GROUP_ROWS, _CPU_LEAST_GROUP_ROWS = 1024, 128


def product(x: jax.Array, kernel: jax.Array, bias: jax.Array | None, dtype: Any) -> jax.Array:
    """`x @ kernel + bias`, multiplied in `dtype` and accumulated in float32."""
    rows = x.astype(dtype).reshape(-1, x.shape[-1])
    y = (_forward if x.size <= _FEW else _product)(rows, kernel, bias)
    return y.reshape(*x.shape[:-1], kernel.shape[1])


def with_ones(x: jax.Array) -> jax.Array:
    """`[rows, d]` with a last column of ones."""
    return jnp.pad(x, ((0, 0), (0, 1)), constant_values=1)


def column_sums(rows: jax.Array, weights: jax.Array) -> jax.Array:
    """`weights @ rows` for `[n]` and `[n, d]`."""
    return _matmul(weights, rows) if on_cpu() else (weights[:, None] * rows).sum(0)


def _matmul(x: jax.Array, y: jax.Array) -> jax.Array:
    # Accelerators round float32 products to fewer bits unless told not to.
    precision = "highest" if x.dtype == jnp.float32 else None
    return jnp.matmul(x, y.astype(x.dtype), precision=precision, preferred_element_type=jnp.float32)


def _is_narrow(kernel: jax.Array) -> bool:
    """Whether a GPU's matrix units would only wait for its memory."""
    return on_gpu() and max(kernel.shape) <= _NARROW


def _forward(x: jax.Array, kernel: jax.Array, bias: jax.Array | None) -> jax.Array:
    if _is_narrow(kernel):  # it then fuses with the work on either side
        y = (x[:, :, None].astype(jnp.float32) * kernel.astype(jnp.float32)).sum(1)
    else:
        y = _matmul(x, kernel)
    return y if bias is None else y + bias


def _backward(saved: Any, cotangent: jax.Array) -> Any:
    x, kernel, bias = saved
    rounded = cotangent.astype(x.dtype)
    if _is_narrow(kernel):
        by_x = row_sums(rounded[:, None].astype(jnp.float32) * kernel.astype(jnp.float32))
    else:
        by_x = _matmul(rounded, kernel.T)
    if on_cpu():
        by_kernel, by_bias = _over_rows(x, rounded), cotangent.sum(0)
    else:  # a column of ones gives the bias's gradient from the same product
        both = _over_rows(x if bias is None else with_ones(x), rounded)
        by_kernel, by_bias = both[: len(kernel)], both[-1]
    return in_types_of(saved, (by_x, by_kernel, None if bias is None else by_bias))


def _over_rows(x: jax.Array, y: jax.Array) -> jax.Array:
    """`xᵀ y`, from groups of rows that fit a CPU's cache or run side by side on an accelerator."""
    groups = len(x) // math.gcd(len(x), _CPU_GROUP_ROWS) if on_cpu() else 32
    divisor = _CPU_LEAST_GROUP_ROWS if on_cpu() else groups
    if len(x) % divisor or groups == 1 or mesh_of((x, y)) is not None:
        return _matmul(x.T, y)
    parts = _matmul(x.reshape(groups, -1, x.shape[1]).mT, y.reshape(groups, -1, y.shape[1]))
    if on_cpu():
        return jax.lax.optimization_barrier(parts).sum(0)  # XLA would merge them back into one
    return reduce(jnp.add, jnp.split(parts, 4)).sum(0)  # four by eight, they need no kernel


_product = jax.custom_vjp(_forward)
_product.defvjp(lambda *inputs: (_forward(*inputs), inputs), _backward)
