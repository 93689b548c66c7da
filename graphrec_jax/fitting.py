"""`fit`: from a `Dataset` to a trained `Recommender`."""

import logging
import os
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.data.split import with_parts
from graphrec_jax.errors import InputError, require_count
from graphrec_jax.graph.build import build_graph
from graphrec_jax.graph.hosts import alike, leads
from graphrec_jax.graph.mesh import device_count, device_mesh
from graphrec_jax.metrics import Score, score
from graphrec_jax.models.registry import compute_type, make_net
from graphrec_jax.progress import step_bar
from graphrec_jax.report import Report
from graphrec_jax.runs.checkpoints import orbax
from graphrec_jax.runs.keeper import history_row, restore, resumed, run_and_save
from graphrec_jax.runs.signals import deferred_signals
from graphrec_jax.runs.writer import Writer
from graphrec_jax.serving.engines import Centrality, Engine, Network
from graphrec_jax.serving.recommender import Recommender
from graphrec_jax.settings import Settings, make_settings
from graphrec_jax.train.loop import Trainer
from graphrec_jax.train.memory import memory_advice, require_room

_LOG = logging.getLogger("graphrec_jax")


def fit(
    data: Dataset,
    *,
    train_ratio: float = 0.8,
    split: str = "random",
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    checkpoint_every: int | None = None,
    devices: int | None = None,
    progress: bool | None = None,
    **chosen: Any,
) -> Recommender:
    """Split `data`, train on one part, stop early on another, and score the third.

    Args:
        data: what `load` returned.
        train_ratio: the share of ratings to train on, as in `split`.
        split: `random`, `time` or `last`, as `by` in `split`.
        out: a new or empty folder to keep the run in. Without it, no file is touched.
        resume: continue the run in `out`, or start if nothing was saved there.
        overwrite: replace the run in `out`, which serves until the new one has finished.
        checkpoint_every: steps between saves. By default there is one a minute.
        devices: how many devices to train and serve on. By default all, on every host.
        progress: whether to show a progress bar. By default, in a terminal or notebook.
        chosen: `seed`, `model`, `preset`, `steps` or any other field of `Settings`.
    """
    started = time.perf_counter()
    if not isinstance(data, Dataset):
        raise InputError(f"fit takes a Dataset, not a {type(data).__name__}; `load` makes one")
    settings = make_settings(**chosen)
    if settings.item_factors and len(data.factors) == 0:
        raise InputError("item_factors is on, but the data has no factors; pass --factors FILE")
    _check_saving(out is not None, resume, overwrite, checkpoint_every)
    if train_ratio == 1 and data.part is not None and data.part.any():
        _LOG.warning(
            "The data's own held-out sets stay held out; replace(data, part=None) drops them."
        )
    data = with_parts(data, train_ratio, settings.seed, split)
    train, valid, test = data.parts
    mesh = device_mesh(devices)
    _require_one_job(train, settings)
    members = settings.members or settings.usual_members(len(train))
    if settings.model != "centrality":
        # A resumed run keeps its own number of members, which may be one.
        least = (settings.members or 1) if resume else members
        item_bytes = np.dtype(compute_type(settings)).itemsize
        require_room(train, replace(settings, members=least), mesh, item_bytes)

    claim = nullcontext() if out is None else Writer(out).claimed(reuse=resume or overwrite)
    with claim as run, memory_advice():
        earlier = resumed(run, settings, data) if run and resume else None
        settings = replace(settings, members=earlier.settings().members if earlier else members)
        vocabulary, finished = (earlier.data()[1], earlier.report()) if earlier else (None, None)
        if not earlier:
            data.require_varied_ratings()
        graph = None
        if settings.model != "centrality":
            graph = build_graph(train, vocabulary=vocabulary, mesh=mesh)
        if run and not earlier:
            run.start(settings, data, graph.vocabulary if graph else None)
        loaded = time.perf_counter()

        engine: Engine
        if graph is None:
            engine, history = Centrality(train, settings.centrality_rule, mesh), []
            seconds = {"compile": 0.0, "train": time.perf_counter() - loaded}
            steps, best_step, first_step, rate = 0, 0, 0, len(train) / seconds["train"]
        else:
            net = make_net(settings)
            with ThreadPoolExecutor(1) as pool:
                if run:
                    pool.submit(orbax)  # imported while XLA compiles
                trainer = Trainer(net, graph, valid, settings)
            history = restore(earlier, trainer) if earlier else []
            first_step = trainer.step
            _train(trainer, history, run, checkpoint_every, progress)
            engine = Network(net, trainer.best.variables, graph)
            seconds = {"compile": trainer.compile_seconds, "train": trainer.train_seconds}
            steps, best_step = trainer.step, trainer.best.step
            # A run that was stopped after its last save has no step left to time.
            rate = trainer.ratings_per_second or (
                history[-1]["ratings_per_second"] if history else 0.0
            )

        def scored(part: Dataset) -> Score | None:
            return score(engine.predict(part.user_index, part.item_index)[0], part.rating)

        device, count = jax.devices()[0], device_count(mesh)
        report = Report(
            validation=scored(valid),
            test=scored(test),
            steps=steps,
            best_step=best_step,
            resumed_from=first_step,
            ratings_per_second=rate,
            seconds={"load": loaded - started, **seconds, "total": time.perf_counter() - started},
            device={"platform": device.platform, "kind": device.device_kind, "count": count},
        )
        if finished and steps == first_step:
            report = replace(finished, resumed_from=first_step)
        elif run:
            run.write_report(report)
    return Recommender(data, settings, engine, report, history)


def _check_saving(has_folder: bool, resume: bool, overwrite: bool, every: int | None) -> None:
    if not has_folder and (resume or overwrite or every is not None):
        raise InputError("resuming, overwriting and checkpoints need a folder: pass --out, or out=")
    if resume and overwrite:
        raise InputError("choose one of --resume and --overwrite")
    if every is not None:
        require_count("checkpoint_every", every, 1)


def _require_one_job(train: Dataset, settings: Settings) -> None:
    """Processes with different work would hang, or train on a mixture."""
    if jax.process_count() == 1:
        return
    checksum = zlib.crc32(repr(settings).encode())
    for array in (train.user_index, train.item_index, train.rating, train.truster, train.trustee):
        checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    if not alike(checksum):
        raise InputError(
            "the job's processes were given different data or settings; give each the same, or "
            "pass --no-distributed to train a separate model in each"
        )


def _train(
    trainer: Trainer,
    history: list[dict[str, Any]],
    run: Writer | None,
    every: int | None,
    progress: bool | None,
) -> None:
    bar = step_bar(trainer.step, trainer.last_step, progress if leads() else False)
    deferred: Any = deferred_signals() if run else nullcontext([])
    with deferred as signals, bar:
        for evaluation in (
            run_and_save(run, trainer, history, every, signals) if run else trainer.run()
        ):
            if evaluation:
                history.append(history_row(evaluation))
            if evaluation and evaluation.validation:
                bar.set_postfix_str(f"validation RMSE {evaluation.validation.rmse:.4f}", False)
            bar.update(trainer.step - bar.n)
