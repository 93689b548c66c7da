"""Process-wide settings. The command may choose these; the library never does."""

import atexit
import contextlib
import gc
import logging
import os
import sys
from typing import Any

import platformdirs
lazy import jax
lazy from jax._src import hardware_utils
lazy from jax.experimental.compilation_cache import compilation_cache

from graphrec_jax.cli.output import note
lazy from graphrec_jax.graph.hosts import all_share
lazy from graphrec_jax.graph.mesh import device_count, device_mesh


def collect_less() -> None:
    """Importing and tracing make a million objects that stay. By default, Python spends a fifth of
    a short command in looking for garbage among them, on the way and once more as it exits.
    """
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)


def stop_quietly() -> None:
    """Leave a training that is stopped, or cannot save, with its own message alone."""

    # When one of Orbax's writes fails, the others each print a traceback.
    def hook(unraisable: Any) -> None:
        if str(unraisable.exc_value) != "Event loop is closed":
            sys.__unraisablehook__(unraisable)

    logging.getLogger("asyncio").setLevel(logging.CRITICAL)
    if sys.unraisablehook is sys.__unraisablehook__:
        sys.unraisablehook = hook


def start_jax(devices: int | None = None) -> None:
    """What a command does before it computes on `devices` devices, by default all."""
    name_device(devices)
    _keep_programs()


def name_device(devices: int | None = None) -> None:
    """Say what will compute, and what to install if an accelerator is left idle."""
    # JAX's own warning would say half of the same.
    logging.getLogger("jax._src.xla_bridge").addFilter(_is_not_a_fallback)
    count, hosts = device_count(device_mesh(devices)), jax.process_count()
    note(
        f"Device: {count} × {jax.devices()[0].device_kind}" + f" in {hosts} processes" * (hosts > 1)
    )
    if jax.default_backend() != "cpu" or _chose_cpu():
        return
    if hardware_utils.num_available_tpu_chips_and_device_id()[0]:
        chip, cure = "a TPU", 'pip install "jax[tpu]", and stop any other program that holds it'
    elif hardware_utils.has_visible_nvidia_gpu():
        chip, cure = "a GPU", 'pip install "jax[cuda13]", or "jax[cuda12]" for a driver before 580'
    else:
        return
    note(f"This machine has {chip}, but JAX has fallen back to the CPU. To use it: {cure}.")


def _is_not_a_fallback(record: logging.LogRecord) -> bool:
    return "may be present on this machine" not in record.getMessage()


def _chose_cpu() -> bool:
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return hidden or (jax.config.values["jax_platforms"] or "").startswith("cpu")


def _keep_programs() -> None:
    """Keep compiled programs in a folder private to the user, unless they chose one."""
    folder = jax.config.values["jax_compilation_cache_dir"]
    if folder is None:
        private = platformdirs.user_cache_path("graphrec-jax") / "compiled"
        # With a read-only home folder there is no cache, and each run compiles afresh.
        with contextlib.suppress(OSError):
            private.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder = str(private)
    # Only process 0 writes there. If the others could not read it, it alone would skip a
    # compilation on a later run, and GPU hosts would wait for its share of the autotuning.
    if jax.process_count() > 1:
        jax.config.update("jax_compilation_cache_dir", None)
        folder = folder if all_share(folder) else None
        compilation_cache.reset_cache()
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
