"""`fit`: from a `Dataset` to a trained `Recommender`."""

import time
from dataclasses import replace
from typing import Any

import jax
from tqdm.auto import tqdm

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.data.split import assign_parts, split
from graphrec_jax.errors import InputError
from graphrec_jax.graph.build import build_graph
from graphrec_jax.metrics import Score, score
from graphrec_jax.models import make_net
from graphrec_jax.recommender import Recommender
from graphrec_jax.report import Report
from graphrec_jax.settings import make_settings
from graphrec_jax.training.loop import Trainer
from graphrec_jax.training.predict import Predictor


def fit(
    data: Dataset, *, train_ratio: float = 0.8, progress: bool | None = None, **chosen: Any
) -> Recommender:
    """Split `data`, train on one part, stop early on another, and score the third.

    Args:
        data: what `load` returned.
        train_ratio: the share of ratings to train on, as in `split`.
        progress: whether to show a progress bar. By default, in a terminal or notebook.
        chosen: `seed`, `model`, `preset`, `steps` or any other field of `Settings`.
    """
    started = time.perf_counter()
    if not isinstance(data, Dataset):
        raise InputError(f"fit takes a Dataset, not a {type(data).__name__}; `load` makes one")
    settings = make_settings(**chosen)
    if settings.item_factors and len(data.factors) == 0:
        raise InputError("item_factors is on, but the data has no factors; pass --factors FILE")
    data = replace(data, part=assign_parts(data, train_ratio, settings.seed))
    train, valid, test = split(data, 1)
    graph = build_graph(train)
    load_seconds = time.perf_counter() - started

    net = make_net(settings)
    trainer = Trainer(net, graph, valid, settings)
    hidden = None if progress is None else not progress
    with tqdm(total=trainer.last_step, unit="step", disable=hidden, leave=False) as bar:
        for evaluation in trainer.run():
            if evaluation and evaluation.validation:
                bar.set_postfix_str(f"validation RMSE {evaluation.validation.rmse:.4f}", False)
            bar.update(trainer.step - bar.n)

    predictor = Predictor(net, trainer.best.variables, graph)

    def scored(part: Dataset) -> Score | None:
        return score(predictor.predict(part.user_index, part.item_index), part.rating)

    device = jax.devices()[0]
    report = Report(
        validation=scored(valid),
        test=scored(test),
        steps=trainer.step,
        best_step=trainer.best.step,
        resumed_from=0,
        ratings_per_second=trainer.ratings_per_second,
        seconds={
            "load": load_seconds,
            "compile": trainer.compile_seconds,
            "train": trainer.train_seconds,
            "total": time.perf_counter() - started,
        },
        device={"platform": device.platform, "kind": device.device_kind, "count": 1},
    )
    return Recommender(data, settings, predictor, report)
