"""`compare`: any models on the same splits of any data."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from graphrec_jax.bench.compare import pages
from graphrec_jax.bench.compare.cells import Experiment, Results, Row
from graphrec_jax.bench.compare.summary import summarise
from graphrec_jax.data.dataset import Dataset
from graphrec_jax.data.held_out import with_split
from graphrec_jax.errors import InputError, require_count
from graphrec_jax.own import describe, resolve


def compare(
    data: Dataset | Mapping[str, Dataset],
    models: Mapping[str, Any] | Sequence[Any] | None = None,
    seeds: int = 3,
    *,
    seed: int = 0,
    train_ratio: float = 0.8,
    split: str = "random",
    out: str | os.PathLike[str] | None = None,
    **chosen: Any,
) -> pd.DataFrame:
    """Train each model on the same splits, and hold the others against the first.

    Args:
        data: what `load` returned, or several by name.
        models: each a name, a `RatingModel` or a dict of `fit`'s settings; by label or in a list.
            By default `biases` and `graphrec`, or for lists alone `popular` and `graphrec`.
        seeds: how many. Each has its own weights and, if it is random, its own split.
        seed: the first of them.
        train_ratio, split: as in `fit`.
        out: a folder for the tables, a plot, and finished runs' scores, so that a call resumes.
        chosen: settings for every model.

    Returns:
        A row for each `data`, `group` of test ratings and `model`; the group `all` comes first.
        Each metric's mean has beside it `METRIC_std`, and its difference from the first model,
        `METRIC_diff`, with the 95% interval `METRIC_low` to `METRIC_high`.
    """
    experiments, numbers = arrange(data, models, seeds, seed, train_ratio, split, chosen)
    results = Results(out)
    for cell in results.missing(experiments, numbers):
        results.run(cell)
    return publish(experiments, numbers, results)


def arrange(
    data: Any, models: Any, seeds: int, seed: int, train_ratio: float, by: str, chosen: Any
) -> tuple[list[Experiment], range]:
    """The experiments and their seeds, checked before anything trains."""
    require_count("seeds", seeds, 1)
    require_count("seed", seed, 0)
    if "model" in chosen:
        raise InputError("name the models to compare with --models, or models=")
    named = data if isinstance(data, Mapping) else {"data": data}
    for one in named.values():
        if not len(with_split(one, None, None, train_ratio, seed, by).parts[2]):
            raise InputError("there are no test ratings to compare on; hold some out")
    if models is None:
        rates = chosen.get("task") != "ranking" and all(one.has_ratings for one in named.values())
        models = "biases" if rates else "popular", "graphrec"
    labelled = isinstance(models, Mapping)
    entries = models.items() if labelled else enumerate(models if _is_list(models) else [models])
    rows = []
    for label, model in entries:
        given = dict(model) if isinstance(model, Mapping) else {"model": model}
        own = chosen | given
        if "seed" in own:
            raise InputError("all models share their seeds; set the first with --seed, or seed=")
        changes = ",".join(
            f"{key}={x if isinstance(x, str) else describe(x)}"
            for key, x in given.items()
            if key != "model"
        )
        name = resolve(**own)[0].name + (changes and f":{changes}")
        rows.append(Row(str(label) if labelled else name, own))
    if not named or not rows or len({row.label for row in rows}) < len(rows):
        raise InputError("compare needs data and models, and a label of its own for each model")
    splitting = {"train_ratio": train_ratio, "split": by}
    experiments = [Experiment(str(name), one, rows, splitting) for name, one in named.items()]
    return experiments, range(seed, seed + seeds)


def publish(experiments: Sequence[Experiment], seeds: range, results: Results) -> pd.DataFrame:
    """The summary, which is also written to any folder in each of its forms."""
    summary = pd.concat([summarise(one, seeds, results) for one in experiments], ignore_index=True)
    if results.folder is not None:
        results.write("comparison.md", pages.markdown(pages.pages(summary)))
        results.write("comparison.tex", pages.latex(pages.pages(summary)))
        results.write("comparison.csv", pages.csv(summary))
        results.write("comparison.png", pages.plot(summary))
    return summary


def _is_list(models: Any) -> bool:
    return isinstance(models, Sequence) and not isinstance(models, str)
