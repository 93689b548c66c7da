"""`fit`: from a `Dataset` to a trained `Recommender`, stage by stage."""

import logging
import os
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.data.held_out import with_held_out
from graphrec_jax.data.split import with_parts
from graphrec_jax.errors import InputError, require_count
from graphrec_jax.going_on import EARLIER, earlier_pairs, inherited, kept_apart, weights_of
from graphrec_jax.graph.build import build_graph
from graphrec_jax.graph.graph import Graph
from graphrec_jax.graph.hosts import alike, leads
from graphrec_jax.graph.mesh import device_count, device_mesh
from graphrec_jax.heap import release_heap
from graphrec_jax.metrics import score
from graphrec_jax.models.contract import require_contract
from graphrec_jax.models.registry import entry_of, make_net
from graphrec_jax.own import Own, resolve
from graphrec_jax.progress import progress_bar
from graphrec_jax.report import Report
from graphrec_jax.runs.checkpoints import Arrays, orbax
from graphrec_jax.runs.folder import RunFolder
from graphrec_jax.runs.keeper import history_row, restore, resumed, run_and_save
from graphrec_jax.runs.signals import deferred_signals
from graphrec_jax.runs.writer import Writer
from graphrec_jax.serving.engines import Network, Solver
from graphrec_jax.serving.estimates import judged
from graphrec_jax.serving.recommender import Recommender
from graphrec_jax.settings import Settings
from graphrec_jax.train.loop import Trainer
from graphrec_jax.train.memory import memory_advice, require_room

_LOG = logging.getLogger("graphrec_jax")
_REPORTED = 200_000  # relevant test items; beyond them, the lists' metrics are of sampled users


@dataclass(frozen=True)
class Job:
    """What the stages of `fit` share."""

    data: Dataset  # with each rating's part
    settings: Settings
    own: Own
    start: Recommender | None
    mesh: Mesh | None
    progress: bool | None
    checkpoint_every: int | None
    graph: Graph | None = None  # of the training part; None for a solved model
    run: Writer | None = None
    earlier: RunFolder | None = None  # the run that is resumed
    finished: Report | None = None  # its report, if it had ended


def fit(
    data: Dataset,
    *,
    valid: Any = None,
    test: Any = None,
    start: Recommender | None = None,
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
        valid: your own validation ratings, as a `Dataset`, frame or file. Nothing is then split.
        test: your own test ratings. Without `valid`, validation is drawn from `data`.
        start: a trained model to go on from. `data` may have other ids, in any order.
        train_ratio: the share of ratings to train on, as in `split`.
        split: `random`, `time` or `last`, as `by` in `split`.
        out: a new or empty folder to keep the run in. Without it, no file is touched.
        resume: continue the run in `out`, or start if nothing was saved there.
        overwrite: replace the run in `out`, which serves until the new one has finished.
        checkpoint_every: steps between saves. By default there is one a minute.
        devices: how many devices to train and serve on. By default all, on every host.
        progress: whether to show a progress bar. By default, in a terminal or notebook.
        chosen: `seed`, `preset`, `steps` or any other field of `Settings`. `model` is a name or
            any `RatingModel`, `optimiser` a name or any of Optax's, and `loss` any function of
            predictions and ratings.
    """
    started = time.perf_counter()
    settings, own = resolve(**(chosen if start is None else inherited(start, chosen)))
    data = _split(data, valid, test, start, train_ratio, settings.seed, split)
    settings = _for_data(settings, data)
    job = Job(data, settings, own, start, device_mesh(devices), progress, checkpoint_every)
    _check(job, out is not None, resume, overwrite)

    claim = nullcontext() if out is None else Writer(out).claimed(reuse=resume or overwrite)
    with claim as run, memory_advice():
        job = _begin(job, run, resume)
        loaded = time.perf_counter()
        model, report = _solve(job) if job.graph is None else _train(job, job.graph)
        trained = time.perf_counter()
        model = _add_parts(job, model)
        return replace(model, report=_finish(job, model, report, started, loaded, trained))


def _split(
    data: Dataset,
    valid: Any,
    test: Any,
    start: Recommender | None,
    ratio: float,
    seed: int,
    by: str,
) -> Dataset:
    given = with_held_out(data, valid, test)
    parted = with_parts(given, ratio, seed, by)
    if ratio == 1 and data.part is not None and data.part.any():
        _LOG.warning(
            "The data's own held-out sets stay held out; replace(data, part=None) drops them."
        )
    return kept_apart(parted, start, given if by == "random" else parted) if start else parted


def _for_data(settings: Settings, data: Dataset) -> Settings:
    """Data with no ratings has one task, for which no model of ratings is trained."""
    if settings.task == "rating":
        data.require_varied_ratings()
    elif not data.has_ratings:
        settings = replace(settings, task="ranking")
    usual = Settings()
    ranks_alike = entry_of(settings).chooser is entry_of(usual).chooser
    if settings.task == "ranking" and settings.name != usual.name and ranks_alike:
        _LOG.warning(f"{settings.name} predicts ratings, so it is not trained for lists alone.")
    return settings


def _check(job: Job, has_folder: bool, resume: bool, overwrite: bool) -> None:
    """Refuse what cannot work, before anything is written."""
    settings, train = job.settings, job.data.parts[0]
    if settings.item_factors and len(train.factors) == 0:
        raise InputError("item_factors is on, but the data has no factors; pass --factors FILE")
    if not has_folder and (resume or overwrite or job.checkpoint_every is not None):
        raise InputError("resuming, overwriting and checkpoints need a folder: pass --out, or out=")
    if job.start and not entry_of(settings).tuned:
        what = "lists are" if settings.task == "ranking" else f"{settings.name} is"
        raise InputError(f"{what} solved from the data alone; leave out start=")
    if resume and overwrite:
        raise InputError("choose one of --resume and --overwrite")
    if job.checkpoint_every is not None:
        require_count("checkpoint_every", job.checkpoint_every, 1)
    if jax.process_count() > 1:  # with different work they would hang, or train on a mixture
        checksum = zlib.crc32(repr(settings).encode())
        for name in ("user_index", "item_index", "rating", "truster", "trustee"):
            checksum = zlib.crc32(np.ascontiguousarray(getattr(train, name)).data, checksum)
        if train.link_strength is not None:
            checksum = zlib.crc32(train.link_strength.data, checksum)
        if not alike(checksum):
            raise InputError(
                "the job's processes were given different data or settings; give each the same, "
                "or pass --no-distributed to train a separate model in each"
            )
    entry_of(settings).chooser().require_room(int(np.count_nonzero(np.bincount(train.item_index))))
    if not entry_of(settings).solve:
        # A resumed run keeps its own number of members, which may be one.
        members = settings.members or (1 if resume else settings.usual_members(len(train)))
        require_room(train, replace(settings, members=members), job.mesh)


def _begin(job: Job, run: Writer | None, resume: bool) -> Job:
    """Build the graph, and start the run or find where it stopped."""
    settings, data, ratings = job.settings, job.data, len(job.data.parts[0])
    if earlier := resumed(run, settings, data) if run and resume else None:
        members, (stored, vocabulary) = earlier.settings().members, earlier.data()
        data = replace(data, link_weight=stored.link_weight)  # format 1 has none
    else:
        members, vocabulary = settings.members or settings.usual_members(ratings), None
    settings, graph = replace(settings, members=members), None
    if not entry_of(settings).solve:
        graph = build_graph(data.parts[0], vocabulary=vocabulary, mesh=job.mesh)
        if job.own.model:
            require_contract(job.own.model, graph)
    if run and not earlier:
        run.start(settings, data, graph.vocabulary if graph else None)
    job = replace(job, data=data, settings=settings, graph=graph, run=run, earlier=earlier)
    return replace(job, finished=earlier.report() if earlier else None)


def _solve(job: Job) -> tuple[Recommender, Report]:
    started, train = time.perf_counter(), job.data.parts[0]
    model = Recommender(job.data, job.settings, Solver(job.settings, train, job.mesh))
    seconds = {"compile": 0.0, "train": time.perf_counter() - started}
    return model, Report(None, None, 0, 0, 0, len(train) / seconds["train"], seconds, {})


def _train(job: Job, graph: Graph) -> tuple[Recommender, Report]:
    (module, optimiser, loss), start = job.own, weights_of(job.start) if job.start else None
    net, run = make_net(job.settings, module), job.run
    with ThreadPoolExecutor(1) as pool:
        if run:
            pool.submit(orbax)  # imported while XLA compiles
        trainer = Trainer(net, graph, job.data.parts[1], job.settings, optimiser, loss, start)
    history = restore(job.earlier, trainer) if job.earlier else []
    first = trainer.step
    release_heap()  # what laying out and compiling left would lie under the steps' peak

    bar = progress_bar(job.progress if leads() else False)
    deferred: Any = deferred_signals() if run else nullcontext([])
    with deferred as signals, bar as show:
        show(first, trainer.last_step)
        every = job.checkpoint_every
        for evaluation in (
            run_and_save(run, trainer, history, every, signals) if run else trainer.run()
        ):
            if evaluation:
                history.append(history_row(evaluation))
            found = evaluation.validation if evaluation else None
            show(trainer.step, trainer.last_step, found and f"validation RMSE {found.rmse:.4f}")

    engine = Network(net, trainer.best.variables, graph, trainer.encoded)
    # A run that was stopped after its last save has no step left to time.
    rate = trainer.ratings_per_second or (history[-1]["ratings_per_second"] if history else 0.0)
    seconds = {"compile": trainer.compile_seconds, "train": trainer.train_seconds}
    report = Report(None, None, trainer.step, trainer.best.step, first, rate, seconds, {})
    return Recommender(job.data, job.settings, engine, None, history), report


# What is learned after the ratings, in order. Each gives arrays to keep, or None for nothing.
_PARTS: dict[str, Callable[[Job, Recommender], Arrays | None]] = {
    EARLIER: lambda job, model: earlier_pairs(job.data, job.start) if job.start else None,
    "distribution": lambda job, model: (
        None if job.settings.task == "ranking" else dict(model.distribution.calibration)
    ),
    "choice": lambda job, model: (
        None if job.settings.task == "rating" else model.choices.chooser.learned
    ),
}


def _add_parts(job: Job, model: Recommender) -> Recommender:
    """Each part is stored as soon as it is learned, so a resumed run learns only the others."""
    model = replace(model, parts=job.earlier.parts() if job.earlier else {})
    for name, learn in _PARTS.items():
        if name not in model.parts and not job.finished and (part := learn(job, model)):
            model = replace(model, parts=model.parts | {name: part})
            if job.run:
                job.run.write_parts(model.parts)
    return model


def _finish(
    job: Job, model: Recommender, report: Report, started: float, loaded: float, trained: float
) -> Report:
    """Score the held-out parts, and write the report that marks the run as finished."""
    if job.finished and report.steps == report.resumed_from:
        return replace(job.finished, resumed_from=report.resumed_from)

    (_, valid, test), device, count = job.data.parts, jax.devices()[0], device_count(job.mesh)
    pairs = test.user_index, test.item_index
    if job.settings.task != "ranking":
        on_valid = model.engine.predict(valid.user_index, valid.item_index)[0]
        mean = model.engine.predict(*pairs)[0]
        report = replace(
            report,
            validation=score(on_valid, valid.rating),
            test=score(mean, test.rating),
            distribution=judged(model.distribution, *pairs, mean, test.rating),
        )
    if job.settings.task != "rating":
        report = replace(report, ranking=model.choices.ranking(*pairs, test.rating, _REPORTED))
    report = replace(
        report,
        seconds={
            "load": loaded - started,
            **report.seconds,
            "finish": time.perf_counter() - trained,
            "total": time.perf_counter() - started,
        },
        device={"platform": device.platform, "kind": device.device_kind, "count": count},
    )
    if job.run:
        if isinstance(model.engine, Network):
            job.run.write_encoded(model.engine.encoded)
        job.run.write_report(report)
    return report
