"""What a training run measured."""

from dataclasses import dataclass
from typing import Any

from graphrec_jax.metrics import Score


@dataclass(frozen=True)
class Report:
    validation: Score | None
    test: Score | None
    steps: int
    best_step: int  # the step whose weights were kept
    resumed_from: int
    ratings_per_second: float  # ratings that entered the loss
    seconds: dict[str, float]  # load, compile, train and total
    device: dict[str, Any]  # platform, kind and count
    # On the test ratings: median_mae, median_rmse, log_loss and calibration_error.
    distribution: dict[str, float] | None = None
    ranking: dict[str, Any] | None = None  # of the lists on the test data, as in `evaluate`

    def as_json(self) -> dict[str, Any]:
        return {
            name: value._asdict() if isinstance(value, Score) else value
            for name, value in vars(self).items()
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Report:
        parts = ("validation", "test")
        scores: Any = {part: stored[part] and Score(**stored[part]) for part in parts}
        return cls(**stored | scores)
