"""An experiment's summary beside the published figures, as JSON and as text."""

from typing import Any

import pandas as pd

from graphrec_jax.bench.compare.cells import Results
from graphrec_jax.bench.compare.pages import NAMES, Page, difference, spread
from graphrec_jax.bench.compare.scores import ALL
from graphrec_jax.bench.compare.summary import summarise
from graphrec_jax.bench.reproduce.plan import Planned

_SPREADS = {"mae": "mae", "median_mae": "median_mae", "rmse": "rmse", "ratio": "rmse_ratio"}
_NUMBERS = ("published_mae", "published_rmse", "rmse_diff", "rmse_low", "rmse_high", "seconds")


def with_published(experiment: Planned, seeds: range, results: Results) -> pd.DataFrame:
    published = pd.DataFrame(experiment.published, _NUMBERS[:2], dtype=float).T
    return summarise(experiment, seeds, results).join(published, "model")


def as_json(experiment: Planned, summary: pd.DataFrame) -> dict[str, Any]:
    """What has not been run is None."""

    def line(row: dict[Any, Any]) -> dict[str, Any]:
        spreads = {
            key: {"mean": row[name], "deviation": row.get(f"{name}_std")} if name in row else None
            for key, name in _SPREADS.items()
        }
        numbers = {name: row.get(name) for name in _NUMBERS}
        return {"label": row["model"], "seeds": row["seeds"]} | spreads | numbers

    return {
        "part": experiment.part,
        "title": experiment.title,
        "lines": [*map(line, _rows(summary))],
    }


def as_page(experiment: Planned, summary: pd.DataFrame) -> Page:
    errors = "mae", "median_mae", "rmse"
    header = ["", "seeds", *map(NAMES.__getitem__, errors), "÷ first row", "less first row"]
    lines = [
        [
            row["model"],
            str(row["seeds"] or "not run"),
            *(spread(row, name) for name in _SPREADS.values()),
            difference(row, "rmse"),
            " / ".join(f"{row[name]:.4f}" for name in _NUMBERS[:2] if name in row),
            spread(row, "seconds"),
        ]
        for row in _rows(summary)
    ]
    return Page(experiment.title, [*header, "published", "seconds"], lines)


def _rows(summary: pd.DataFrame) -> list[dict[Any, Any]]:
    return [row.dropna().to_dict() for _, row in summary[summary["group"] == ALL].iterrows()]
