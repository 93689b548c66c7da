"""Which platform a program is traced for, and how XLA compiles it."""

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

# For a user's own outermost `jax.jit(..., compiler_options=...)`. A decorator reads it before JAX
# may start a back end, so it goes by what is installed.
COMPILER_OPTIONS = {
    name: value
    for name, value in _FOR_A_CPU.items()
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
        self._jitted = cache(
            lambda cpu: jax.jit(function, compiler_options=_FOR_A_CPU if cpu else None, **options)
        )

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._jitted(on_cpu())(*arguments, **keywords)

    def lower(self, *arguments: Any, **keywords: Any) -> Any:
        return self._jitted(on_cpu()).lower(*arguments, **keywords)

    def trace(self, *arguments: Any, **keywords: Any) -> Any:
        return self._jitted(on_cpu()).trace(*arguments, **keywords)
