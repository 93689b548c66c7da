"""The matrix product of every layer: many rows times a small kernel."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from graphrec_jax.graph.mesh import mesh_of

_BATCH_ROWS, _LEAST_BATCH_ROWS = 512, 128
_LEAST_WIDTH = 32


def product(x: jax.Array, kernel: jax.Array, dtype: Any) -> jax.Array:
    """`x @ kernel`, multiplied in `dtype` and accumulated in float32."""
    x, kernel = x.astype(dtype), kernel.astype(dtype)
    on_one_cpu = jax.default_backend() == "cpu" and mesh_of(x) is None
    wide = x.ndim == 2 and dtype == jnp.float32 and len(kernel) >= _LEAST_WIDTH
    if on_one_cpu and wide and len(x) % _LEAST_BATCH_ROWS == 0:
        return _cpu_product(x, kernel)
    return _matmul(x, kernel)


def _matmul(x: jax.Array, y: jax.Array) -> jax.Array:
    # Accelerators round float32 products to fewer bits unless told not to.
    precision = "highest" if x.dtype == jnp.float32 else None
    return jnp.matmul(x, y, precision=precision, preferred_element_type=jnp.float32)


def _cpu_backward(saved: Any, cotangent: jax.Array) -> tuple[jax.Array, jax.Array]:
    """XLA runs a transposed product on a CPU at a third of the speed of a batch of plain ones."""
    x, kernel = saved
    rows = math.gcd(len(x), _BATCH_ROWS)
    left, right = (y.reshape(-1, rows, y.shape[1]) for y in (x, cotangent))
    if swaps := kernel.shape[1] < kernel.shape[0]:  # transpose the narrower one
        left, right = right, left
    by_kernel = _matmul(jax.lax.optimization_barrier(left.mT), right).sum(0)
    return _matmul(cotangent, kernel.T), by_kernel.T if swaps else by_kernel


_cpu_product = jax.custom_vjp(_matmul)
_cpu_product.defvjp(lambda *inputs: (_matmul(*inputs), inputs), _cpu_backward)
