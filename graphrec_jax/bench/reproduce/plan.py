"""The experiments: each is some rows to compare on one data set and train ratio."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from graphrec_jax.bench.reproduce.sources import MOVIELENS, Source, at_hand
from graphrec_jax.settings import make_settings

_QUICK_STEPS = 50
_SIZES = (8, 16, 32, 64, 128, 256)
_ABLATIONS: dict[str, dict[str, Any]] = {
    "no social graph": {"social": False},
    "no opinions": {"opinions": False},
    "mean for α": {"item_attention": False},
    "mean for β": {"social_attention": False},
    "mean for α and β": {"item_attention": False, "social_attention": False},
    "mean for μ": {"user_attention": False},
    "targets left in": {"mask_targets": False},
    "with item factors": {"item_factors": True},
}


@dataclass(frozen=True)
class Row:
    label: str
    model: str = "graphrec"
    preset: str = "default"
    changes: dict[str, Any] = field(default_factory=dict)  # to the preset
    published_as: str = ""  # its key in `PUBLISHED`
    score: str = "test"  # which of its run's scores it shows


@dataclass(frozen=True)
class Experiment:
    part: str
    title: str
    source: Source
    train_ratio: float
    rows: list[Row]  # the others' RMSE is also shown as a ratio to the first's


_BIASES = Row("Ridge biases", "biases")
_TABLE = [
    _BIASES,
    Row("Global mean", "mean"),
    Row("PMF", "mf", "paper", published_as="mf"),
    Row("SocialMF", "socialmf", "paper", published_as="socialmf"),
    Row("GCMC+SN", "gcmc-sn", published_as="gcmc-sn"),
    Row("GraphRec, paper preset", preset="paper", published_as="graphrec"),
    Row("PMF on ridge biases", "mf"),
    Row("SocialMF on ridge biases", "socialmf"),
    Row("GraphRec"),
]
_CENTRALITY = [
    Row("Centrality vote", "centrality", published_as="centrality", score="vote"),
    Row("Centrality-weighted mean", "centrality", score="weighted_mean"),
    Row("The user's own mean", "centrality", score="user_mean"),
]


def plan(
    parts: Sequence[str],
    data: Sequence[str] = (),
    models: Collection[str] = (),
    presets: Collection[str] = (),
    quick: bool = False,
) -> list[Experiment]:
    """The experiments of `parts`. An empty `data`, `models` or `presets` restricts nothing."""
    source_at, experiments = cache(Source), []
    for part in parts:
        locations = data or _usual_data(part)[: 1 if quick else None]
        for source in map(source_at, locations):
            for title, train_ratio, rows in _comparisons(part, quick):
                rows = [
                    _shortened(row) if quick else row
                    for row in rows
                    if row.model in (models or [row.model])
                    and row.preset in (presets or [row.preset])
                    and _has_input(row, source)
                ]
                if rows:
                    title = f"{title}: {source.label}, {train_ratio:.0%}"
                    title += ", quick" if quick else ""
                    experiments.append(Experiment(part, title, source, train_ratio, rows))
    return experiments


def _usual_data(part: str) -> list[str]:
    if part == "centrality":
        return at_hand(*MOVIELENS)
    return ["ciao", "epinions", *(["filmtrust", *at_hand("ml-1m")] if part == "accuracy" else [])]


def _comparisons(part: str, quick: bool) -> Iterator[tuple[str, float, list[Row]]]:
    """The title, train ratio and rows of each of a part's tables."""
    if part == "accuracy":
        yield (
            "Against ridge biases",
            0.8,
            [_BIASES, Row("GraphRec"), Row("GraphRec, best preset", preset="best")],
        )
    elif part == "table":
        for train_ratio in (0.8,) if quick else (0.6, 0.8):
            yield "The GraphRec paper's table", train_ratio, _TABLE
    elif part == "centrality":
        yield "The centrality paper's table", 0.8, _CENTRALITY
    else:
        for preset in ("default", "paper"):
            whole = Row("whole model", preset=preset, published_as="graphrec" * (preset == "paper"))
            if part == "ablations":
                yield f"Ablations of the {preset} preset", 0.8, [whole, *_ablations(preset)]
            else:
                yield f"Embedding sizes of the {preset} preset", 0.8, _sizes(whole)


def _ablations(preset: str) -> Iterator[Row]:
    for label, changes in _ABLATIONS.items():
        yield Row(label, preset=preset, changes=changes, published_as=label)
    if preset == "default":
        yield Row("no taste vectors", changes={"taste_features": 0})


def _sizes(whole: Row) -> list[Row]:
    own = make_settings(preset=whole.preset).features
    others = (size for size in _SIZES if size != own)
    return [
        replace(whole, label=f"{own} (the preset's)"),
        *(Row(str(size), preset=whole.preset, changes={"features": size}) for size in others),
    ]


def _has_input(row: Row, source: Source) -> bool:
    """False for a row about links or factors, on data that has none."""
    if row.model == "centrality" or "item_factors" in row.changes:
        return len(source.data.factors) > 0
    if row.model == "socialmf" or {"social", "social_attention"} & set(row.changes):
        return len(source.data.truster) > 0
    return True


def _shortened(row: Row) -> Row:
    if row.model in ("centrality", "mean", "biases"):
        return row
    return replace(row, changes=row.changes | {"max_steps": _QUICK_STEPS})
