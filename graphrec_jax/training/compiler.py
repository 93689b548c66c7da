"""How XLA compiles a program that walks the graph."""

# For `jax.jit(..., compiler_options=...)`, which only an outermost `jit` accepts.
COMPILER_OPTIONS = {
    # The default order of operations on a CPU holds at least a fifth more memory.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    # At level 3, LLVM unrolls a loop over 32 features before it could vectorise it.
    "xla_backend_optimization_level": 2,
}
