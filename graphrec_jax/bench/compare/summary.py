"""Cells as a table: the mean and deviation over seeds, and differences from the first row."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from graphrec_jax.bench.compare.cells import Cell, Experiment, Results
from graphrec_jax.bench.compare.scores import ALL, Scores

_UNPAIRED = ("ratings", "users", "seconds", "calibration_error", "coverage")


def summarise(experiment: Experiment, seeds: range, results: Results) -> pd.DataFrame:
    """A row for each group and model. What was not measured is NaN."""
    runs = {
        row.label: {
            seed: found for seed in seeds if (found := results.get(Cell(experiment, row, seed)))
        }
        for row in experiment.rows
    }
    first = experiment.rows[0].label
    groups = dict.fromkeys([ALL, *(*cell for cells in runs.values() for cell in cells.values())])
    return pd.DataFrame(
        {"data": experiment.title, "model": label, "group": group}
        | dict(_columns(cells, {} if label == first else runs[first], group))
        for group in groups
        for label, cells in runs.items()
    )


def interval(differences: NDArray[np.float64]) -> tuple[float, float]:
    """The 95% interval of the mean of paired differences, `[seeds, 1 + blocks]` as in `Scores`.

    It is the wider of Student's over the seeds and a jackknife's over the users. The first alone
    would miss the luck of a test set that all seeds share, and the second the luck of training.
    """
    by_seed, blocks = differences[:, 0], differences[:, 1:]
    is_empty = np.isnan(blocks)
    by_block = np.where(is_empty, by_seed[:, None], blocks).mean(0)[~is_empty.all(0)]
    radius = np.nan
    if blocks.size and len(by_block) < 2:  # one user's luck cannot be measured
        return radius, radius
    for sample, scale in ((by_seed, 1), (by_block, len(by_block) - 1)):
        if (n := len(sample)) > 1:
            radius = np.fmax(radius, stdtrit(n - 1, 0.975) * scale * sample.std(ddof=1) / n**0.5)
    return by_seed.mean() - radius, by_seed.mean() + radius


def _columns(
    cells: dict[int, Scores], first: dict[int, Scores], group: str
) -> Iterator[tuple[str, Any]]:
    own, theirs = ({s: c[group] for s, c in side.items() if group in c} for side in (cells, first))
    yield "seeds", len(own)
    for metric in dict.fromkeys([*scores for scores in own.values()]):
        yield from _spread(
            metric, [scores[metric][0] for scores in own.values() if metric in scores]
        )
        paired = [s for s in own if metric in own[s] and metric in theirs.get(s, ())]
        if paired and metric not in _UNPAIRED:
            ours, base = (np.array([side[s][metric] for s in paired]) for side in (own, theirs))
            yield f"{metric}_diff", (ours - base)[:, 0].mean()
            yield from zip((f"{metric}_low", f"{metric}_high"), interval(ours - base), strict=True)
            if metric == "rmse" and base[:, 0].all():
                yield from _spread("rmse_ratio", ours[:, 0] / base[:, 0])


def _spread(name: str, values: Any) -> Iterator[tuple[str, float]]:
    yield name, np.mean(values)
    yield f"{name}_std", np.std(values, ddof=1) if len(values) > 1 else np.nan
