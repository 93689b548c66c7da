"""Process-wide JAX settings. The command may choose these; the library never does."""

import contextlib

import platformdirs


def start_jax() -> None:
    """Keep compiled programs in a folder private to the user, unless they chose one."""
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("graphrec-jax") / "compiled"
        # With a read-only home folder there is no cache, and each run compiles afresh.
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
