"""The experiments: each is some rows to compare on one data set and train ratio."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import PurePath
from typing import Any

from graphrec_jax.bench.compare.cells import Experiment, Row
from graphrec_jax.bench.compare.scores import ALL, Scores
from graphrec_jax.bench.reproduce.published import PUBLISHED, Published
from graphrec_jax.data.dataset import Dataset
from graphrec_jax.data.load import load
from graphrec_jax.data.named import NAMES, data_folder
from graphrec_jax.models.centrality.protocol import evaluate
from graphrec_jax.models.registry import MODELS
from graphrec_jax.settings import make_settings

_MOVIELENS = tuple(name for name in NAMES if name.startswith("ml-"))
_QUICK_STEPS = 50
_SIZES = (8, 16, 32, 64, 128, 256)
_ABLATIONS: dict[str, dict[str, Any]] = {
    "no social graph": {"social": False},
    "no opinions": {"opinions": False},
    "mean for α": {"item_attention": False},
    "mean for β": {"social_attention": False},
    "mean for α and β": {"item_attention": False, "social_attention": False},
    "mean for μ": {"user_attention": False},
    "no attention": {"item_attention": False, "social_attention": False, "user_attention": False},
    "targets left in": {"mask_targets": False},
    "with item factors": {"item_factors": True},
}
_ABOUT_LINKS = ("no social graph", "mean for β", "mean for α and β")


@dataclass(frozen=True, kw_only=True)
class Planned(Experiment):
    part: str
    published: dict[str, Published | None]  # by the rows' labels


def _row(label: str, model: str = "graphrec", preset: str = "default", **changes: Any) -> Row:
    return Row(label, {"model": model, "preset": preset, "task": "rating"} | changes)


_protocol = lru_cache(1)(evaluate)  # one run scores all three rules


def _by_protocol(rule: str, data: Dataset, seed: int, **_: Any) -> Scores:
    found = _protocol(data, seed=seed)
    scores = getattr(found, rule)._asdict() | {"seconds": found.compute_seconds}
    return {ALL: {name: [value] for name, value in scores.items()}}


_BIASES = _row("Ridge biases", "biases")
_ACCURACY = [_BIASES, _row("GraphRec"), _row("GraphRec, best preset", preset="best")]
_TABLE = [
    _BIASES,
    _row("Global mean", "mean"),
    _row("PMF", "mf", "paper"),
    _row("SocialMF", "socialmf", "paper"),
    _row("GCMC+SN", "gcmc-sn"),
    _row("GraphRec, paper preset", preset="paper"),
    _row("PMF on ridge biases", "mf"),
    _row("SocialMF on ridge biases", "socialmf"),
    _row("GraphRec"),
]
_CENTRALITY = [
    replace(_row(label, "centrality"), run=partial(_by_protocol, rule))
    for label, rule in (
        ("Centrality vote", "vote"),
        ("Centrality-weighted mean", "weighted_mean"),
        ("The user's own mean", "user_mean"),
    )
]


def plan(
    parts: Sequence[str],
    data: Sequence[str] = (),
    models: Collection[str] = (),
    presets: Collection[str] = (),
    quick: bool = False,
) -> list[Planned]:
    """The experiments of `parts`. An empty `data`, `models` or `presets` restricts nothing."""
    source_at, experiments = cache(_source), []
    for part in parts:
        for label, name, found in map(source_at, data or _usual_data(part)[: 1 if quick else None]):
            for title, ratio, rows in _comparisons(part, quick):
                rows = [
                    _shortened(row) if quick else row
                    for row in rows
                    if (not models or row.chosen["model"] in models)
                    and (not presets or row.chosen["preset"] in presets)
                    and _has_input(row, found)
                ]
                title = f"{title}: {label}, {ratio:.0%}" + ", quick" * quick
                published = {
                    row.label: PUBLISHED.get((_published_as(row), name, ratio)) for row in rows
                }
                splitting = {"train_ratio": ratio, "split": "random"}
                experiments.append(
                    Planned(title, found, rows, splitting, part=part, published=published)
                )
    return [experiment for experiment in experiments if experiment.rows]


def at_hand(*names: str) -> list[str]:
    """For each name, `NAME.zip` in the data folder, or else a renamed copy, `NAME-*.zip`."""
    folder, found = data_folder(), []
    for name in names:
        copies = sorted(map(str, folder.glob(f"{name}-*.zip")))
        found += [name] if (folder / f"{name}.zip").exists() else copies[:1]
    return found


def _source(location: str) -> tuple[str, str, Dataset]:
    """Its label, whose published figures apply, and its data. Ciao from a path has no filter."""
    label, data = PurePath(location).stem or "data", load(location)
    data.require_varied_ratings()
    copies = (name for name in _MOVIELENS if f"{label}-".startswith(f"{name}-"))
    return label, location.lower() if location.lower() in NAMES else next(copies, ""), data


def _usual_data(part: str) -> list[str]:
    """MovieLens is used where it is at hand, and never downloaded."""
    if part == "centrality":
        return at_hand(*_MOVIELENS)
    return ["ciao", "epinions", *(["filmtrust", *at_hand("ml-1m")] if part == "accuracy" else [])]


def _comparisons(part: str, quick: bool) -> Iterator[tuple[str, float, list[Row]]]:
    """The title, train ratio and rows of each of a part's tables."""
    if part == "accuracy":
        yield "Against ridge biases", 0.8, _ACCURACY
    elif part == "table":
        for train_ratio in (0.8,) if quick else (0.6, 0.8):
            yield "The GraphRec paper's table", train_ratio, _TABLE
    elif part == "centrality":
        yield "The centrality paper's table", 0.8, _CENTRALITY
    for preset in ("default", "paper"):
        row = partial(_row, preset=preset)
        if part == "ablations":
            tastes = {"no taste vectors": {"taste_features": 0}} if preset == "default" else {}
            rows = [row(label, **changes) for label, changes in (_ABLATIONS | tastes).items()]
            yield f"Ablations of the {preset} preset", 0.8, [row("whole model"), *rows]
        elif part == "sizes":
            own = make_settings(preset=preset).features
            rows = [row(str(size), features=size) for size in _SIZES if size != own]
            yield (
                f"Embedding sizes of the {preset} preset",
                0.8,
                [row(f"{own} (the preset's)"), *rows],
            )


def _published_as(row: Row) -> str:
    is_the_papers = _shortened(row).chosen == _shortened(_row("", preset="paper")).chosen
    return "GraphRec, paper preset" if is_the_papers else row.label


def _has_input(row: Row, data: Dataset) -> bool:
    """False for a row about links or factors, on data that has none."""
    of_row = "factors" if "item_factors" in row.chosen else row.label in _ABOUT_LINKS and "truster"
    needs = of_row or MODELS[row.chosen["model"]].needs
    return not needs or len(getattr(data, needs)) > 0


def _shortened(row: Row) -> Row:
    if not MODELS[row.chosen["model"]].tuned:  # it is solved, and has no steps to cut
        return row
    return replace(row, chosen={**row.chosen, "max_steps": _QUICK_STEPS})
