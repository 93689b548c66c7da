"""The trained model as users hold it: their ids in, predictions out."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from inspect import signature
from typing import Any

import flax.errors
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from graphrec_jax.data.dataset import Dataset, Indices
from graphrec_jax.data.load import extend, load
from graphrec_jax.errors import InputError, require_count
from graphrec_jax.graph.mesh import device_mesh
from graphrec_jax.models.base import RatingModel, learned, shapes_of, with_gain
from graphrec_jax.models.distribution import Distribution, calibrate
from graphrec_jax.models.registry import make_net
from graphrec_jax.own import require_module
from graphrec_jax.report import Report
from graphrec_jax.runs.checkpoints import Arrays
from graphrec_jax.runs.reader import read_run
from graphrec_jax.serving.catalogue import Catalogue
from graphrec_jax.serving.engines import Engine, Layout, Network, Solver
from graphrec_jax.serving.estimates import estimated
from graphrec_jax.settings import Settings
from graphrec_jax.train.snapshot import named, restored
lazy from graphrec_jax.runs.writer import Writer
lazy from graphrec_jax.serving import lists
lazy from graphrec_jax.serving.assessment import Assessment, assess
lazy from graphrec_jax.serving.choices import Choices
lazy from graphrec_jax.serving.explanation import Explanation, neighbours
lazy from graphrec_jax.serving.similar import similar


@dataclass(frozen=True, eq=False, repr=False)
class Recommender:
    """What `fit` and `Recommender.load` return. No method changes it.

    Attributes:
        data: all ratings, with the part that each is in. The training part is the model's graph.
        engine: for a Flax model, its `net`, `variables` and `graph`.
        report: what training measured; None if the run was stopped early.
        history: each evaluation's step, loss, MAE, RMSE and throughput.
        parts: the arrays of whatever was learned after the ratings' model, by name.
    """

    data: Dataset
    settings: Settings
    engine: Engine
    report: Report | None = None
    history: list[dict[str, Any]] = field(default_factory=list)
    parts: dict[str, Arrays] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Recommender({self.settings.name}, {self.data})"

    def predict(self, users: Any, items: Any, estimate: str = "mean") -> NDArray[np.float32]:
        """The predicted rating of each (user, item) pair, `[n]`. One id pairs with many.

        `estimate` is `mean`, which has the least RMSE; `median`, which has the least MAE; or
        `distribution`, the probability of each of `levels`, `[n, levels]`.
        """
        self._require_ratings()
        user, item = self._pairs(users, items)
        mean = self.engine.predict(user, item)[0]
        if estimate == "mean":
            return mean
        found = estimated(self.distribution, estimate, user, item, mean)
        if estimate == "distribution" and self.distribution.is_continuous:
            raise InputError(
                "the scale is continuous, so it has no levels; `predict_frame` gives its quantiles"
            )
        return found["prediction"] if estimate == "median" else np.stack([*found.values()], 1)

    def predict_frame(self, users: Any, items: Any, estimate: str = "mean") -> pd.DataFrame:
        """The columns `prediction`, `known_user` and `known_item`; for centrality, `fallback`.

        `distribution` adds `p_LEVEL` for each level or, on a continuous scale, `q_PERCENT`. A
        model that only ranks leaves `prediction` empty, and adds the `score` of its lists.
        """
        user, item = self._pairs(users, items)
        prediction, fallback = self.engine.predict(user, item)
        columns: dict[str, Any] = {
            "prediction": prediction,
            "known_user": self._catalogue.known_user[user],
            "known_item": self._catalogue.known_item[item],
        }
        if fallback is not None:
            columns["fallback"] = fallback
        if self.settings.task == "ranking":
            columns["score"] = self.choices.chooser.scores(user, self.choices.history.place[item])
        if estimate != "mean":
            columns |= estimated(self.distribution, estimate, user, item, prediction)
        is_indexed = isinstance(users, pd.Series) and len(users) == len(user)
        return pd.DataFrame(columns, users.index if is_indexed else None)

    @property
    def levels(self) -> NDArray[np.float32]:
        """The distinct training ratings, in the order of a distribution's columns."""
        return self.distribution.levels

    @cached_property
    def distribution(self) -> Distribution:
        """An older or unfinished run has no calibration, and gets one from its validation part."""
        self._require_ratings()
        train, valid, _ = self.data.parts
        calibration = self.parts.get("distribution") or calibrate(
            train, valid, self.engine.predict(valid.user_index, valid.item_index)[0]
        )
        return Distribution(train, calibration)

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        by: str = "choice",
        candidates: Any = None,
        exclude: Any = None,
        exclude_pairs: Any = None,
        min_ratings: int | None = None,
    ) -> pd.DataFrame:
        """Each user's `n` best items, of those that they have not rated.

        Args:
            users: one id or many; by default all users.
            n: the length of a list. It is shorter where fewer items are left.
            by: `choice`, how likely the user is to choose the item; or its predicted `rating`.
            candidates: item ids to choose from. Those that the model lacks are passed over.
            exclude: item ids to give to nobody.
            exclude_pairs: a frame or file of (user, item) pairs to leave out.
            min_ratings: the training ratings that an item needs. By default 10, or fewer in a small
                catalogue; with `candidates`, 0.

        Returns:
            The columns `user`, `rank`, `item`, `prediction` (a rating) and `score`.
        """
        filters = candidates, exclude, exclude_pairs, min_ratings
        return lists.recommend(self.choices, self._catalogue, users, n, by, *filters)

    def similar_items(self, items: Any, n: int = 10) -> pd.DataFrame:
        """The items chosen by the most alike users: `query`, `rank`, `neighbour`, `similarity`."""
        return similar(self.choices, "item", items, n)

    def similar_users(self, users: Any, n: int = 10) -> pd.DataFrame:
        """The users who chose the most alike items, in the same columns."""
        return similar(self.choices, "user", users, n)

    @cached_property
    def choices(self) -> Choices:
        """A run with no lists of its own learns them from its data on first use."""
        return Choices(self.data, self.settings, self.engine, self.parts.get("choice"))

    def explain(self, user: Any, item: Any, n: int = 5) -> Explanation:
        """The `n` items and friends that do most for a score, and the attention behind a rating."""
        require_count("n", n, 1)
        users, items = self._pairs(user, item)
        if len(users) != 1:
            raise InputError("explain takes one user and one item")
        row = self.predict_frame(user, item).iloc[0]
        return Explanation(
            None if self.settings.task == "ranking" else float(row["prediction"]),
            bool(row["known_user"]),
            bool(row["known_item"]),
            **neighbours(self.choices, users[0], items[0], n),
        )

    def evaluate(self, ratings: Any = None, **reading: Any) -> Assessment:
        """Score the test part, or anything that `load` reads, less the ratings in the graph."""
        given = None if ratings is None else load(ratings, **reading)
        distribution = None if self.settings.task == "ranking" else self.distribution
        return assess(self.choices, self._catalogue, given, distribution)

    def add(self, ratings: Any = None, trust: Any = None, **reading: Any) -> Recommender:
        """The same weights on a graph with more ratings and links, from frames or files.

        Users and items may be new. A rating replaces the pair's earlier one, and a link with a
        weight of 0 withdraws it. `reading` is any of `extend`'s options, such as `columns`.
        """
        if unknown := set(reading) - set(signature(extend).parameters):
            raise InputError(f"add takes ratings and links, but no {min(unknown)}; train again")
        data = extend(self.data, ratings, trust, **reading)
        low, high = self.data.rating.min(), self.data.rating.max()
        if not data.counted and len(
            outside := data.rating[(data.rating < low) | (data.rating > high)]
        ):
            raise InputError(
                f"the rating {outside[0]:g} is outside the model's scale of {low:g} to {high:g}; "
                "correct it, or train again with it"
            )
        parts = self._parts
        is_pending = self.settings.task != "ranking" and "distribution" not in parts
        if is_pending and len(data.parts[1]) < len(self.data.parts[1]):
            parts = parts | {"distribution": dict(self.distribution.calibration)}  # while it can
        return replace(self, data=data, engine=self.engine.on(data, self.data), parts=parts)

    def user_encodings(self) -> pd.DataFrame:
        """`h` in the paper, of an ensemble's first member: a row for each user, indexed by id."""
        return self._encodings("users").rename_axis("user")

    def item_encodings(self) -> pd.DataFrame:
        """`z` in the paper: a row for each item, indexed by id."""
        return self._encodings("items").rename_axis("item")

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a run to a new or empty folder. `overwrite` replaces a run, and nothing else."""
        run, engine, parts = Writer(path), self.engine, self._parts
        if "choice" in parts:
            parts = parts | {"choice": self.choices.learned}  # which follow what was added
        with run.claimed(reuse=overwrite):
            vocabulary = engine.vocabulary if isinstance(engine, Network) else None
            run.start(self.settings, self.data, vocabulary)
            run.write_history(self.history)
            if isinstance(engine, Network):
                step = self.report.steps if self.report else 0
                run.save(step, True, best={"variables": engine.weights})
                run.wait()
                run.write_encoded(engine.encoded)
            if parts:
                run.write_parts(parts)
            if self.report:
                run.write_report(self.report)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        model: RatingModel | None = None,
        devices: int | None = None,
    ) -> Recommender:
        """Open a run on `devices` devices, by default all, however many it was trained on.

        A run holds no code, so one that was trained with your own `model` needs it again. A run
        that has not finished gives its best weights so far.
        """
        return cls._read(path, model, devices, tables=True)

    @classmethod
    def _read(cls, path: Any, model: Any, devices: int | None, tables: bool) -> Recommender:
        """`load` for the commands. Without `tables`, it may not `explain`, `add` or `save`."""
        mesh = device_mesh(devices)
        run = read_run(path, mesh, tables)
        settings, data, vocabulary, variables, report, history, parts, encoded = run
        require_module(settings, model, "Recommender.load")
        net = make_net(settings, model)
        if net is None:
            return cls(
                data, settings, Solver(settings, data.parts[0], mesh), report, history, parts
            )

        variables = {"params": {}} | variables
        layout = Layout(data, vocabulary, mesh)
        if model is not None:
            like = with_gain(learned(shapes_of(net, layout.graph)), np.zeros(()))
            variables = restored(like, named(variables), f"the module does not fit {path}")
        try:
            engine = Network(net, variables, layout, encoded)
        except flax.errors.FlaxError as error:
            raise InputError(f"{path} is damaged: its weights and settings differ") from error
        return cls(data, settings, engine, report, history, parts)

    @cached_property
    def _catalogue(self) -> Catalogue:
        return Catalogue(self.data)

    @property
    def _parts(self) -> dict[str, Arrays]:
        """`parts`, with any lists that have been learned on first use."""
        learned = "choices" in vars(self) and vars(self.choices).get("learned")
        return self.parts | {"choice": learned} if learned else self.parts

    def _require_ratings(self) -> None:
        if self.settings.task == "ranking":
            raise InputError(
                "this model ranks items, and predicts no ratings; use `recommend`, or the scores "
                "that the command `predict` and `predict_frame` give by default"
            )

    def _pairs(self, users: Any, items: Any) -> tuple[Indices, Indices]:
        user, item = self.data.users.lookup(users), self.data.items.lookup(items)
        if not pd.api.types.is_list_like(users):
            user = user.repeat(len(item))
        elif not pd.api.types.is_list_like(items):
            item = item.repeat(len(user))
        if len(user) != len(item):
            raise InputError(f"{len(user)} users and {len(item)} items do not pair up")
        return user, item

    def _encodings(self, side: str) -> pd.DataFrame:
        labels = getattr(self.data, side).labels
        if (found := self.engine.encodings(side)) is None:
            raise InputError(f"the model {self.settings.name} has no encodings")
        return pd.DataFrame(found[: len(labels)], labels)
