"""Which platform a program is traced for, and how XLA compiles it."""

import os
from collections.abc import Callable
from functools import cache, update_wrapper
from importlib.util import find_spec
from typing import Any

import jax

_FOR_A_CPU: dict[str, Any] = {
    # The default order of operations holds at least a fifth more memory.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_cpu_prefer_vector_width": 512,
    # At level 3, LLVM unrolls a loop over 32 features before it could vectorise it. A GPU's
    # compiler reads this level too.
    "xla_backend_optimization_level": 2,
}


def _for_a_cpu() -> frozendict[str, Any]:
    """A program's options override `XLA_FLAGS`, so those that the user has set are left out."""
    flags = os.environ.get("XLA_FLAGS", "")
    return frozendict({name: x for name, x in _FOR_A_CPU.items() if f"--{name}=" not in flags})


# For a user's own outermost `jax.jit(..., compiler_options=...)`. A decorator reads it before JAX
# may start a back end, so it goes by what is installed.
COMPILER_OPTIONS = {
    name: value
    for name, value in _for_a_cpu().items()
    if name.startswith("xla_cpu") or not any(map(find_spec, ("jax_plugins", "libtpu")))
}


def on_cpu() -> bool:
    """A CPU pays for each pass through memory, and an accelerator for each kernel.

    The answer chooses between forms of an operation. Either is right on any device.
    """
    return jax.default_backend() == "cpu"


def on_gpu() -> bool:
    return jax.default_backend() == "gpu"


class Compiled:
    """`jax.jit(function, **options)`, with the compiler's options for the platform in use."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        update_wrapper(self, function)
        self._with = cache(
            lambda chosen: jax.jit(function, compiler_options=dict(chosen) or None, **options)
        )

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._jitted()(*arguments, **keywords)

    def lower(self, *arguments: Any, **keywords: Any) -> Any:
        return self._jitted().lower(*arguments, **keywords)

    def trace(self, *arguments: Any, **keywords: Any) -> Any:
        return self._jitted().trace(*arguments, **keywords)

    def _jitted(self) -> Any:
        return self._with(_for_a_cpu() if on_cpu() else ())
