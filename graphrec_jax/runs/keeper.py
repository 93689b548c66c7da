"""Training with a run folder: what is restored, and when it is saved."""

import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from graphrec_jax.data.dataset import Dataset
from graphrec_jax.errors import InputError
from graphrec_jax.graph.hosts import from_leader, highest, leads
from graphrec_jax.runs.folder import DATA, MANIFEST, RunFolder
from graphrec_jax.runs.stored_data import data_difference
from graphrec_jax.runs.writer import Writer
from graphrec_jax.settings import Settings, changed_defaults
from graphrec_jax.train.loop import Evaluation, Trainer
from graphrec_jax.train.snapshot import restored

_SAVE_SECONDS = 60
_SAVE_SHARE = 0.02  # of the time, at most, that training waits for timed saves
_HISTORY_SECONDS = 2  # a bucket takes about one write a second to an object


def resumed(writer: Writer, settings: Settings, data: Dataset) -> RunFolder | None:
    """Point `writer` at the run that the same command began, or None if it has saved nothing.

    An unfinished overwrite comes before the run that it replaces. Anything that would change the
    result is refused.
    """
    top, new = writer.top, writer.top.replacement()

    def choose() -> bool | None:
        """Whether it is the overwrite."""
        if not (top.has(MANIFEST) and top.settings() and top.has_progress()):
            return None
        overwriting = new.has(MANIFEST)
        pending = _difference(new, settings, data) if overwriting else None
        if overwriting and not pending:
            return True if new.has_progress() else None
        if difference := _difference(top, settings, data):
            what = f"the overwrite of {top.name}" if pending else top.name
            raise InputError(
                f"cannot resume {what}: {pending or difference}. Repeat the first command with "
                "--resume, or choose another --out"
            )
        return False

    if (overwrites := from_leader(choose)) is None:
        return None
    writer.run = new if overwrites else top
    return writer.run


def _difference(run: RunFolder, settings: Settings, data: Dataset) -> str | None:
    before, now = asdict(run.settings()), asdict(settings)
    now["members"] = now["members"] or before["members"]
    changes = changed_defaults(before.pop("module_defaults"), now.pop("module_defaults"))
    changes += [f"{k} was {before[k]} and is now {now[k]}" for k in now if before[k] != now[k]]
    if changes or not (run.has(DATA) or run.has_progress()):
        return "; ".join(changes)
    if run.id() is None:  # format 1 was trained without the links' weights, and goes on so
        data = replace(data, link_weight=None)
    return data_difference(run.data()[0], data)


def history_row(evaluation: Evaluation) -> dict[str, Any]:
    score = evaluation.validation
    return {
        "step": evaluation.step,
        "loss": evaluation.loss,
        "mae": score and score.mae,
        "rmse": score and score.rmse,
        "ratings_per_second": evaluation.ratings_per_second,
    }


def restore(run: RunFolder, trainer: Trainer) -> list[dict[str, Any]]:
    """Put the latest checkpoint, if there is one, into `trainer`. Returns the history up to it."""
    step, saved = run.saved("best", "state")
    if step is None:
        return []
    if "state" not in saved:
        raise InputError(f"cannot resume {run.name}: it is a saved model, with no training state")
    refusal = f"resume {run.name} with the code and the version that began it"
    trainer.state = restored(trainer.state, saved["state"], refusal)
    trainer.best = restored(trainer.best, saved["best"], refusal)
    return [row for row in run.history() if row["step"] <= step]


def run_and_save(
    writer: Writer,
    trainer: Trainer,
    history: list[dict[str, Any]],
    every: int | None,
    signals: list[int],
) -> Iterator[Evaluation | None]:
    """`trainer.run`, with a save each `every` steps or by time, at the end, and on a signal.

    The caller keeps `history` up to date. After a signal to any process, the steps end early.
    """
    save_at, history_at = time.monotonic() + _SAVE_SECONDS, 0.0
    for evaluation in trainer.run(every):
        yield evaluation
        now = time.monotonic()
        mine = trainer.step % every == 0 if every else now >= save_at
        # Clocks and signals differ between processes, and a save needs them all.
        due, stopping = highest(mine, signals[0] if signals else 0)
        if stopping and not signals:
            signals.append(stopping)
        saves = due or stopping or trainer.finished
        if saves or (evaluation and now >= history_at):
            writer.write_history(history)
            history_at = now + _HISTORY_SECONDS
        if saves:
            writer.save(trainer.step, trainer.finished, best=trainer.best, state=trainer.state)
            save_at = now + max(_SAVE_SECONDS, (time.monotonic() - now) / _SAVE_SHARE)
        if stopping:
            break
    writer.wait()
    if signals and leads():
        saved = f"Saved step {trainer.step:,} in {writer.top.name}; --resume continues."
        print(saved + " The earlier run serves until then." * writer.replaces, file=sys.stderr)
