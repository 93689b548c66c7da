"""Every check in each precision, and the most that each may be off."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import jax

import graphrec_jax as gr
from graphrec_jax.bench import machine
from graphrec_jax.bench.check import errors, probes
from graphrec_jax.bench.worker import Worker
from graphrec_jax.graph.hosts import from_leader, leads

# Predictions are in stars of 1 to 5, gradients in shares of their length.
TOLERANCES = frozendict(
    {
        "forward_f32": 1e-3,
        "gradients_f32": 5e-3,
        "finite_differences_f32": 0.05,
        "training_f32": 0.01,
        "checkpoint_f32": 1e-3,
        "top_n_f32": 1e-3,
        "forward_bf16": 0.05,
        "gradients_bf16": 0.1,
        "training_bf16": 0.05,
        "checkpoint_bf16": 0.05,
        "top_n_bf16": 0.05,
        "choices_f32": 1e-3,
        "power_iteration_f32": 1e-4,
    }
)

# An error, or what will give it once the reference is ready.
Pending = dict[str, float | Callable[[probes.Reference], float]]


def check(devices: int | None, scratch: str, say: Callable[[str], None]) -> dict[str, Any]:
    """`scratch` is a folder that every process reaches. The leader alone computes the reference."""
    mesh, device = gr.device_mesh(devices), jax.devices()[0]
    count = mesh.size if mesh else 1
    with Worker() as worker:
        # Where the device under test is itself one CPU, the two sides still run unlike programs.
        halves = device.platform == "cpu" and count == 1
        started = worker.submit(probes.reference, 2 if halves else 1) if leads() else None
        pending: Pending = {}
        for precision in probes.DTYPES:
            say(f"Checking {precision}")
            pending |= _in_precision(precision, devices, f"{scratch}/graphrec-check-{precision}")
        pending["choices_f32"] = errors.of_choices(probes.sample(), devices)
        pending["power_iteration_f32"] = errors.of_power_iteration(devices)
        checks = from_leader(lambda: started and _judged(pending, started.result()))
    return {
        "ok": all(each["passed"] for each in checks.values()),
        "device": {"platform": device.platform, "kind": device.device_kind, "count": count},
        "machine": machine.describe(),
        "checks": checks,
    }


def _in_precision(precision: str, devices: int | None, folder: str) -> Pending:
    data = probes.sample()
    # By default an accelerator rounds the inputs of a float32 product, which would hide a fault.
    with jax.default_matmul_precision("highest") if precision == "f32" else nullcontext():
        weights, passed = probes.passes(data, precision, devices)
        found = passed(weights)
        pending: Pending = {
            "forward": lambda cpu: errors.largest(found.predictions, cpu.first.predictions),
            "gradients": lambda cpu: errors.of_gradient(found.gradient, cpu.first.gradient),
            "finite_differences": partial(errors.of_slopes, found.gradient),
        }
        try:
            model = probes.trained(data, precision, devices, folder)
        except gr.TrainingError:
            pending |= dict.fromkeys(("training", "checkpoint", "top_n"), math.nan)
        else:
            table = probes.predicted_table(model)
            pending["training"] = lambda cpu: errors.typical(table, cpu.table)
            pending["checkpoint"] = errors.of_checkpoint(model, folder, devices)
            pending["top_n"] = errors.of_lists(model)
    return {f"{name}_{precision}": error for name, error in pending.items()}


def _judged(pending: Pending, reference: probes.Reference) -> dict[str, dict[str, Any]]:
    checks = {}
    for name, tolerance in TOLERANCES.items():
        found = pending[name]
        error = found(reference) if callable(found) else found
        checks[name] = {
            "error": error if math.isfinite(error) else None,
            "tolerance": tolerance,
            "passed": error <= tolerance,
        }
    return checks
