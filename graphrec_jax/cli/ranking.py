"""The table of the lists' metrics, which `train` and `evaluate` print."""

from collections.abc import Mapping
from typing import Any

from graphrec_jax.cli.output import print_table

_METRICS = {"ndcg": "nDCG", "recall": "recall", "hit_rate": "hit rate", "coverage": "coverage"}


def print_ranking(rows: Mapping[str, Mapping[str, Any]]) -> None:
    """Each row's metrics, over those of the most popular items."""
    n = next(iter(rows.values()))["n"]
    print_table(
        (f"top {n}", "users", *_METRICS.values()),
        (
            (label, users, *(f"{found[metric]:.4f}" for metric in _METRICS))
            for name, row in rows.items()
            for label, users, found in (
                (name, f"{row['users']:,}", row),
                ("  most popular", "", row["popular"]),
            )
        ),
    )
