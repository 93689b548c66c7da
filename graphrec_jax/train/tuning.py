"""`tune`: a search for the settings with the lowest validation RMSE. It reads no test rating."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.data.held_out import with_split
from graphrec_jax.errors import InputError, TrainingError, require_count
from graphrec_jax.graph.build import build_graph
from graphrec_jax.graph.mesh import device_mesh
from graphrec_jax.models.contract import require_contract
from graphrec_jax.models.registry import MODELS, OWN, entry_of, make_net
from graphrec_jax.own import resolve
from graphrec_jax.settings import PACES, Settings
from graphrec_jax.train.loop import Trainer, is_faster_together, run_together

Values = dict[str, Any]

# Penalties and rates are traced, so only these compile anything.
_LADDERS: dict[str, tuple[float, ...]] = {
    "dropout": (0.0, 0.1, 0.3, 0.5, 0.7),
    "features": (8, 16, 32, 64, 128, 256),
}
_FACTORS = (2.0, 2.0**0.5)  # by which a rate or penalty moves, in the first round and the second


class Trial(NamedTuple):
    values: Values  # of the searched settings
    rmse: float | None  # on validation; None if training diverged
    steps: int
    seconds: float


@dataclass(frozen=True)
class Tuning:
    settings: Values  # keywords for `fit`
    best: Trial
    trials: list[Trial]  # the first is the preset's


def tune(
    data: Dataset,
    *,
    valid: Any = None,
    trials: int = 20,
    train_ratio: float = 0.8,
    split: str = "random",
    on_trial: Callable[[Tuning], None] | None = None,
    **fixed: Any,
) -> Tuning:
    """Start at the preset, and move one setting at a time while validation RMSE falls.

    Args:
        data: what `load` returned.
        valid: your own validation ratings, as in `fit`.
        trials: the most models to train.
        train_ratio: as in `fit`. Give `fit` the same, so that its test ratings chose nothing.
        split: as in `fit`, and to be given to it likewise.
        on_trial: called with the search so far after each trial.
        fixed: `seed`, `model`, `preset` or any other field of `Settings`. These are not searched.
    """
    start, own = resolve(**fixed)
    knobs = _free_knobs(start, fixed)
    require_count("trials", trials, 1)
    train, valid, _ = with_split(data, valid, None, train_ratio, start.seed, split).parts
    data.require_varied_ratings()
    if len(valid) == 0:
        raise InputError("tuning needs validation ratings; lower --train-ratio or pass --valid")
    graph = build_graph(train, mesh=device_mesh())
    if own.model:
        require_contract(own.model, graph)

    ahead: list[Trial] = []

    pairs = is_faster_together(graph, 2 * (start.members or 1))

    def train_ahead(candidates: list[Values]) -> None:
        """Train these together. Each trial gets an equal share of the seconds."""
        started, ends = time.perf_counter(), {}
        chosen = [replace(start, **values) for values in candidates]
        trainers = [
            Trainer(make_net(x, own.model), graph, valid, x, own.optimiser, own.loss, alone=False)
            for x in chosen
        ]
        for trainer, outcome in run_together(trainers):
            rmse = None if isinstance(outcome, TrainingError) else trainer.best.rmse
            ends[trainer] = rmse, trainer.step
        seconds = (time.perf_counter() - started) / len(set(chosen))
        ahead[:] = (Trial(x, *ends[y], seconds) for x, y in zip(candidates, trainers, strict=True))

    def attempt(values: Values, then: Values | None) -> Trial:
        if not any(trial.values == values for trial in ahead):
            # A lone trial is doubled, which costs less than compiling a second program.
            train_ahead([values, then or values] if pairs else [values])
        return next(trial for trial in ahead if trial.values == values)

    # The seed decides the split, so it travels with the result.
    kept = {"model": start.model, "preset": start.preset, "seed": start.seed}
    kept |= {name: asdict(start)[name] for name in fixed}
    kept |= {name: given for name, given in own._asdict().items() if given is not None}
    done: list[Trial] = []
    for trial in climb({name: getattr(start, name) for name in knobs}, attempt):
        done.append(trial)
        best = min(done, key=_error)
        result = Tuning(kept | best.values, best, list(done))
        if on_trial is not None:
            on_trial(result)
        if len(done) == trials:
            break
    if result.best.rmse is None:
        raise TrainingError("training diverged in every trial; lower the learning rates")
    return result


def climb(start: Values, attempt: Callable[[Values, Values | None], Trial]) -> Iterator[Trial]:
    """The trials of a coordinate search from `start`. No values are tried twice.

    `attempt` is also told what comes next if it gains nothing, where one program can train both.
    """
    best = attempt(start, None)
    yield best
    tried = [start]
    for factor in _FACTORS:
        for name in start:
            for direction in (1, -1):
                while True:
                    values = best.values | {
                        name: _moved(name, best.values[name], direction, factor)
                    }
                    if any(_same(values, earlier) for earlier in tried):
                        break
                    tried.append(values)
                    back = best.values | {name: _moved(name, best.values[name], -1, factor)}
                    is_next = name not in _LADDERS and not any(_same(back, x) for x in tried)
                    trial = attempt(values, back if is_next else None)
                    yield trial
                    if _error(trial) >= _error(best):
                        break
                    best = trial


def _free_knobs(start: Settings, fixed: Values) -> list[str]:
    if start.task == "ranking":
        raise InputError("lists have nothing to tune: `train` fits their weights on validation")
    if not (tuned := entry_of(start).tuned):
        others = [name for name, entry in MODELS.items() if entry.tuned and entry.net]
        raise InputError(f"{start.model} has nothing to tune; these do: {', '.join(others)}")
    if start.steps is not None:
        raise InputError("a trial stops on validation; limit it with max_steps, not steps")
    unread = PACES if start.optimiser == OWN else ()
    knobs = [name for name in tuned if name not in (*fixed, *unread)]
    if not knobs:
        raise InputError(f"nothing is left to tune: all of {', '.join(tuned)} are set")
    return knobs


def _moved(name: str, value: float, direction: int, factor: float) -> float:
    """The next value up or down, or `value` itself at the end of a ladder."""
    if name in _LADDERS:
        beyond = [rung for rung in _LADDERS[name] if (rung - value) * direction > 0]
        return min(beyond, key=lambda rung: abs(rung - value), default=value)
    if value == 0:
        return float(direction > 0)
    return value * factor**direction


def _same(one: Values, other: Values) -> bool:
    """Moving up and then down returns to a value only to within rounding."""
    return all(math.isclose(one[name], other[name]) for name in one)


def _error(trial: Trial) -> float:
    return math.inf if trial.rmse is None else trial.rmse
