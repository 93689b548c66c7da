"""One row and seed of an experiment. Each is saved when it ends, so a reproduction resumes."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import jax

from graphrec_jax.atomic import write_whole
from graphrec_jax.bench.reproduce.plan import Experiment, Row
from graphrec_jax.fitting import fit
from graphrec_jax.models.centrality.protocol import evaluate
from graphrec_jax.settings import make_settings

Result = dict[str, Any]


@dataclass(frozen=True)
class Cell:
    experiment: Experiment
    row: Row
    seed: int
    folder: Path

    @property
    def path(self) -> Path:
        """Rows of several experiments that are the same run share one file."""
        source, row = self.experiment.source, self.row
        changes = (f"{name}={value}" for name, value in row.changes.items())
        words = (row.model, row.preset, *changes, self.experiment.train_ratio, f"seed={self.seed}")
        name = "-".join(map(str, words))
        return self.folder / "cells" / f"{source.label}-{source.fingerprint}" / f"{name}.json"

    def saved(self) -> Result | None:
        """The saved result, unless it was cut short or its preset has changed since."""
        try:
            result: Result = json.loads(self.path.read_bytes())
        except FileNotFoundError, ValueError:
            return None
        now = self._settings()
        same = all(now.get(name, value) == value for name, value in result["settings"].items())
        return result if same else None

    def run(self) -> Result:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        result = self._centrality() if self.row.model == "centrality" else self._fit()
        result["settings"] = self._settings()
        write_whole(self.path, json.dumps(result, indent=2) + "\n")
        jax.clear_caches()  # hundreds of cells would otherwise keep every program in memory
        return result

    def _settings(self) -> dict[str, Any]:
        row = self.row
        if row.model == "centrality":
            return {"users": 1000, "repeats": 5, "seed": self.seed}
        chosen = {"model": row.model, "preset": row.preset, "seed": self.seed} | row.changes
        return asdict(make_settings(**chosen))

    def _fit(self) -> Result:
        data, train_ratio = self.experiment.source.data, self.experiment.train_ratio
        report = fit(data, train_ratio=train_ratio, **self._settings()).report
        assert report is not None
        return report.as_json()

    def _centrality(self) -> Result:
        found = evaluate(self.experiment.source.data, **self._settings())
        rules = ("vote", "weighted_mean", "user_mean")
        seconds = {"compile": found.compile_seconds, "train": found.compute_seconds}
        return {rule: getattr(found, rule)._asdict() for rule in rules} | {"seconds": seconds}


def missing(experiments: Sequence[Experiment], seeds: int, folder: Path) -> list[Cell]:
    """The runs still to do. All of one seed come first, so that stopping early leaves no gaps."""

    def cells() -> Iterator[Cell]:
        for seed in range(seeds):
            for experiment in experiments:
                yield from (Cell(experiment, row, seed, folder) for row in experiment.rows)

    distinct: dict[Path, Cell] = {}
    for cell in cells():
        distinct.setdefault(cell.path, cell)
    return [cell for cell in distinct.values() if cell.saved() is None]
