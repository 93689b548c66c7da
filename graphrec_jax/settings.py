"""Everything that decides the result of a run, as plain values. Nothing here imports JAX."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from graphrec_jax.errors import InputError
from graphrec_jax.models.registry import MODELS, OWN

PRESETS: Mapping[str, Mapping[str, frozendict[str, Any]]] = frozendict(
    {name: entry.presets for name, entry in MODELS.items() if name != OWN}
)
# What the built-in modules are made from. A user's module has its own fields.
SHAPING = (
    *("features", "taste_features", "item_attention", "social_attention", "user_attention"),
    *("opinions", "social", "item_factors", "dropout", "precision"),
)
PACES = "learning_rate", "table_learning_rate"  # which a user's optimiser has of its own


def _setting(default: Any, help: str, kind: type | None = None, **allowed: Any) -> Any:
    """A field with its help text and its `choices`, or its bounds `least` and `below`."""
    return field(default=default, metadata={"help": help, "kind": kind or type(default), **allowed})


@dataclass(frozen=True)
class Settings:
    """The options of `graphrec train` and the keywords of `fit`. Make one with `make_settings`."""

    model: str = _setting("graphrec", "the model", choices=tuple(PRESETS))
    preset: str = _setting(
        "default", "a named set of settings", choices=("default", "best", "paper")
    )
    task: str = _setting(
        "both",
        "learn ratings, lists or both; data with no ratings has ranking alone",
        choices=("both", "rating", "ranking"),
    )
    seed: int = _setting(0, "seeds the split, the weights and the targets", least=0, below=2**31)
    steps: int | None = _setting(
        None, "run exactly this many steps, with no early stop", int, least=1, below=2**31
    )
    members: int | None = _setting(
        None, "models to train and average (default: more on small data)", int, least=1, below=65
    )

    features: int = _setting(16, "width of embeddings, messages and layers", least=1)
    taste_features: int = _setting(32, "width of the dot-product path; 0 for none", least=0)
    item_attention: bool = _setting(True, "attention over a user's items, or else the mean")
    social_attention: bool = _setting(True, "attention over a user's friends, or else the mean")
    user_attention: bool = _setting(True, "attention over an item's raters, or else the mean")
    opinions: bool = _setting(True, "messages carry the rating")
    social: bool = _setting(True, "read the links")
    item_factors: bool = _setting(False, "read the items' factors, such as genres")
    centrality_rule: str = _setting(
        "vote", "centrality's vote, or its weighted mean", choices=("vote", "mean")
    )
    dropout: float = _setting(0.0, "dropout rate", least=0, below=1)
    precision: str = _setting(
        "auto", "auto is bf16 on a GPU or TPU and f32 on a CPU", choices=("auto", "f32", "bf16")
    )

    optimiser: str = _setting("adam", "the optimiser", choices=("adam", "rmsprop"))
    learning_rate: float = _setting(0.007, "learning rate of the layers", least=0)
    table_learning_rate: float = _setting(0.025, "learning rate of the embeddings", least=0)
    table_penalty: float = _setting(13.0, "L2 on the embeddings; sparse data raises it", least=0)
    social_penalty: float = _setting(20.0, "socialmf's pull towards a user's friends", least=0)
    average_decay: float = _setting(0.97, "decay of the weights' moving average", least=0, below=1)
    one_in: int = _setting(4, "one in this many ratings is a target in each step", least=2)
    mask_targets: bool = _setting(True, "hide each step's targets from the graph")
    max_steps: int = _setting(300, "the most steps to take", least=1, below=2**31)
    evaluate_every: int = _setting(25, "steps between validations", least=1)
    patience: int = _setting(100, "stop after this many steps with no real gain", least=1)

    # With no help text, these are no options. They describe objects that `fit` was passed.
    module: str | None = _setting(None, "", str)
    loss: str | None = _setting(None, "", str)
    # The fields that `module` leaves out, as JSON.
    module_defaults: str | None = field(
        default=None, repr=False, metadata={"help": "", "kind": str}
    )

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            is_own = value == OWN and (
                setting.name == "optimiser" or (setting.name == "model" and self.module)
            )
            if not is_own and (value is not None or setting.default is not None):
                checked = _checked(setting.name, value, **setting.metadata)
                object.__setattr__(self, setting.name, checked)
        if self.preset not in MODELS[self.model].presets:
            raise InputError(f"the model {self.model} has no preset {self.preset}")
        if MODELS[self.model].presets[self.preset].get("task") == "ranking":
            if self.task == "rating":
                raise InputError(f"the model {self.model} ranks items, and predicts no ratings")
            object.__setattr__(self, "task", "ranking")
        if self.members not in (None, 1) and MODELS[self.model].members is None:
            raise InputError(f"the model {self.model} has one member, and no ensembles")

    @property
    def name(self) -> str:
        """What to call the model."""
        return self.module or self.model

    def usual_members(self, ratings: int) -> int:
        """The size of the ensemble for so many training ratings, where none was chosen."""
        usual = MODELS[self.model].members or {}
        if self.steps is not None or self.preset not in usual or self.task == "ranking":
            return 1
        least, most, work = usual[self.preset]
        return min(most, max(least, work // max(1, ratings)))


def make_settings(**chosen: Any) -> Settings:
    """The chosen model's preset, with the other chosen settings on top."""
    names = [setting.name for setting in fields(Settings)]
    if unknown := sorted(set(chosen) - set(names)):
        raise InputError(f"unknown setting {unknown[0]}; the settings are {', '.join(names)}")
    plain = Settings(**chosen)
    return Settings(**PRESETS.get(plain.model, MODELS[OWN].presets)[plain.preset] | chosen)


def changed_defaults(before: str | None, now: str | None) -> list[str]:
    """In words, how two `module_defaults` differ. A class may have gained or lost a field."""
    old, new = (json.loads(each or "{}") for each in (before, now))
    return [
        f"the module's {name} was {old[name]} and is now {new[name]}"
        for name in old
        if new.get(name, old[name]) != old[name]
    ]


def _checked(
    name: str,
    value: Any,
    kind: type,
    choices: tuple[str, ...] | None = None,
    least: float | None = None,
    below: float = math.inf,
    **_: Any,
) -> Any:
    """`value` as a plain `kind`, if it is allowed."""
    if choices is not None and value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    accepted: Any = {int: Integral, float: Real}.get(kind, kind)
    if not isinstance(value, accepted):
        raise InputError(f"{name} must be of type {kind.__name__}, not {value!r}")
    if least is not None and not least <= value < below:
        limit = f" and below {below}" if below < math.inf else ""
        raise InputError(f"{name} must be at least {least}{limit}, not {value}")
    return kind(value)
