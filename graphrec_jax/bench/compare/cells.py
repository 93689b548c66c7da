"""One row and seed of a comparison is a cell. Each is saved when it ends, so the work resumes."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from graphrec_jax.atomic import write_whole
from graphrec_jax.bench.compare.definition import definition
from graphrec_jax.bench.compare.scores import Scores, fit_and_score
from graphrec_jax.data.dataset import Dataset
from graphrec_jax.own import resolve
from graphrec_jax.runs import files


@dataclass(frozen=True)
class Row:
    label: str
    chosen: Mapping[str, Any]  # the keywords of `fit` that make a model
    run: Callable[..., Scores] = fit_and_score

    @cached_property
    def fingerprint(self) -> str:
        """Taken once, before anything trains, since running a user's code may change its state."""
        settings, own = resolve(**self.chosen)
        return _digest(settings, definition((*own, self.run)), version("graphrec-jax"))


@dataclass(frozen=True)
class Experiment:
    """The other rows are held against the first."""

    title: str
    data: Dataset
    rows: Sequence[Row]
    splitting: Mapping[str, Any] = field(default_factory=dict)  # `train_ratio` and `split`

    @cached_property
    def fingerprint(self) -> str:
        found = hashlib.sha256(repr((sorted(self.splitting.items()), self.data.counted)).encode())
        for name in self.data.__dataclass_fields__:
            if isinstance(array := getattr(self.data, name), np.ndarray):
                found.update(name.encode() + array.tobytes())
        return found.hexdigest()


class Cell(NamedTuple):
    experiment: Experiment
    row: Row
    seed: int

    @property
    def key(self) -> str:
        """From all that decides the result, so that rows which are the same run share one."""
        return _digest(self.experiment.fingerprint, self.row.fingerprint, self.seed)


def _digest(*values: Any) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


class Results:
    """The scores of finished cells, in memory and in any folder."""

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self.folder = None if folder is None else files.locate(folder)
        self._found: dict[str, Scores] = {}
        if self.folder is not None:
            files.make_folder(self.folder / "cells")

    def get(self, cell: Cell) -> Scores | None:
        key = cell.key
        if key not in self._found and self.folder is not None:
            with suppress(ValueError):  # a file that is missing or cut short
                raw = files.read(self.folder / f"cells/{key}.json")
                self._found[key] = json.loads(raw or "")["scores"]
        return self._found.get(key)

    def run(self, cell: Cell) -> Scores:
        experiment, row, seed = cell
        scores = row.run(experiment.data, **{**experiment.splitting, **row.chosen, "seed": seed})
        self._found[cell.key] = scores
        about = {"experiment": experiment.title, "row": row.label, "seed": seed}
        self.write(f"cells/{cell.key}.json", json.dumps(about | {"scores": scores}))
        return scores

    def missing(self, experiments: Sequence[Experiment], seeds: range) -> list[Cell]:
        """The runs still to do. All of one seed come first, so that stopping leaves no gaps."""
        cells = (Cell(one, row, seed) for seed in seeds for one in experiments for row in one.rows)
        return list({cell.key: cell for cell in cells if self.get(cell) is None}.values())

    def write(self, name: str, content: str | bytes) -> None:
        if self.folder is not None:
            write_whole(self.folder / name, content)
