"""Saved cells as tables: the mean and spread over seeds, beside the published figures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

from graphrec_jax.bench.reproduce.cells import Cell, Result
from graphrec_jax.bench.reproduce.plan import Experiment, Row
from graphrec_jax.bench.reproduce.published import PUBLISHED

HEADER = ("", "seeds", "MAE", "RMSE", "÷ first row", "published", "seconds")


@dataclass(frozen=True)
class Spread:
    mean: float
    deviation: float | None  # the sample standard deviation; None with one seed

    def __str__(self) -> str:
        return f"{self.mean:.4f}" + ("" if self.deviation is None else f" ± {self.deviation:.4f}")


@dataclass(frozen=True)
class Line:
    """A row's results. What has not been run is None."""

    label: str
    seeds: int
    mae: Spread | None
    rmse: Spread | None
    ratio: Spread | None  # RMSE ÷ the first row's with the same seed, and so the same split
    published_mae: float | None
    published_rmse: float | None
    seconds: float | None  # training alone, without loading or compiling

    def text(self) -> list[str]:
        scores = [str(value or "") for value in (self.mae, self.rmse or "not run", self.ratio)]
        published = " / ".join(f"{x:.4f}" for x in (self.published_mae, self.published_rmse) if x)
        seconds = "" if self.seconds is None else f"{self.seconds:.1f}"
        return [self.label, str(self.seeds), *scores, published, seconds]


@dataclass(frozen=True)
class Table:
    part: str
    title: str
    lines: list[Line]


def summarise(experiment: Experiment, seeds: int, folder: Path) -> Table:
    def results(row: Row) -> dict[int, Result]:
        saved = {seed: Cell(experiment, row, seed, folder).saved() for seed in range(seeds)}
        return {seed: result for seed, result in saved.items() if result is not None}

    first = experiment.rows[0]
    reference = {seed: result[first.score]["rmse"] for seed, result in results(first).items()}

    def line(row: Row) -> Line:
        found = results(row)
        rmse = {seed: result[row.score]["rmse"] for seed, result in found.items()}
        paired = [seed for seed in rmse if row is not first and reference.get(seed)]
        key = (row.published_as, experiment.source.name, experiment.train_ratio)
        published_mae, published_rmse = PUBLISHED.get(key, (None, None))
        return Line(
            row.label,
            len(found),
            _spread([result[row.score]["mae"] for result in found.values()]),
            _spread(list(rmse.values())),
            _spread([rmse[seed] / reference[seed] for seed in paired]),
            published_mae,
            published_rmse,
            fmean(r["seconds"]["train"] for r in found.values()) if found else None,
        )

    return Table(experiment.part, experiment.title, [line(row) for row in experiment.rows])


def markdown(tables: Sequence[Table]) -> str:
    def lines() -> Iterator[str]:
        for table in tables:
            yield f"## {table.title}\n"
            for cells in (HEADER, ["---"] * len(HEADER), *(line.text() for line in table.lines)):
                yield f"| {' | '.join(cells)} |"
            yield ""

    return "\n".join(lines())


def _spread(values: list[float]) -> Spread | None:
    return Spread(fmean(values), stdev(values) if len(values) > 1 else None) if values else None
