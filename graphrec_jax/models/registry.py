"""Every model by name, with all that the rest of the package needs to know about it.

The command line reads this to parse its options, so a model's code is imported on first use.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

lazy import jax

lazy from graphrec_jax.choice.baselines import Ease, Popular
lazy from graphrec_jax.choice.blend import Blend
lazy from graphrec_jax.models.centrality.model import CentralityModel
lazy from graphrec_jax.models.ensemble import Ensemble
lazy from graphrec_jax.models.factorisation import Factorisation
lazy from graphrec_jax.models.gcmc import GCMC
lazy from graphrec_jax.models.graphrec import GraphRec
lazy from graphrec_jax.models.offsets import Offsets
lazy from graphrec_jax.models.unrated import Unrated

if TYPE_CHECKING:
    from graphrec_jax.choice.chooser import Chooser
    from graphrec_jax.models.base import RatingModel, Solved
    from graphrec_jax.settings import Settings

OWN = "own"  # in `Settings`, stands for an object that the user passed


@dataclass(frozen=True)
class Entry:
    """A model has a `net`, which steps train, or else `solve`, where the data determines it.

    Attributes:
        presets: what each changes from the defaults of `Settings`. All were chosen on validation.
        net: the Flax module for some settings.
        solve: the model for some settings, the training ratings and a mesh.
        chooser: the class that ranks its lists.
        needs: the field of a `Dataset` without which it cannot run, or is another model.
        tuned: the settings that `tune` searches, in order.
        members: for a preset, an ensemble's fewest and most members, and the training ratings that
            they may add up to. None where the model has no ensembles.
        table_weights: the least size of its tables, from its settings and the numbers of rated and
            of frequent nodes.
        message_width: of what it sends for each (node, rating level) pair.
    """

    presets: Mapping[str, frozendict[str, Any]]
    net: Callable[[Settings], RatingModel] | None = None
    solve: Callable[[Settings, Any, Any], Solved] | None = None
    chooser: Callable[[], type[Chooser]] = lambda: Blend
    needs: str | None = None
    tuned: tuple[str, ...] = ()
    members: Mapping[str, tuple[int, int, int]] | None = None
    table_weights: Callable[[Settings, int, int], int] = lambda s, rated, frequent: 0
    message_width: Callable[[Settings], int] = lambda s: 0


def compute_type(settings: Settings) -> Any:
    on_cpu = settings.precision == "auto" and jax.default_backend() == "cpu"
    return jax.numpy.float32 if on_cpu or settings.precision == "f32" else jax.numpy.bfloat16


def _built(module: Any, settings: Settings, **given: Any) -> Any:
    """A module whose fields are the settings of the same names."""
    known = vars(settings) | {"dtype": compute_type(settings)}
    return module(**{f.name: known[f.name] for f in fields(module) if f.name in known} | given)


_RATES = "table_penalty", "learning_rate", "table_learning_rate"
_SOLVED = frozendict(max_steps=1, average_decay=0.0, mask_targets=False)
_FACTORISED = frozendict(mask_targets=False, one_in=2, table_learning_rate=0.03, patience=50)
_RANKS = frozendict(default=frozendict(task="ranking"))
_GRAPHREC = frozendict(
    default=frozendict(),
    best=frozendict(max_steps=500, patience=150, average_decay=0.985, learning_rate=0.005),
    paper=frozendict(
        features=64,
        optimiser="rmsprop",
        learning_rate=0.0007,
        table_learning_rate=0.002,
        table_penalty=0.0,
        average_decay=0.0,
        max_steps=200,
        evaluate_every=10,
        patience=40,
    ),
)

MODELS: Mapping[str, Entry] = frozendict(
    {
        "graphrec": Entry(
            _GRAPHREC,
            net=lambda s: _built(GraphRec, s, paper=s.preset == "paper"),
            tuned=(*_RATES, "dropout", "features"),
            members={"default": (1, 6, 180_000), "best": (3, 12, 900_000)},
            table_weights=lambda s, rated, frequent: (
                rated * s.features if s.preset == "paper" else frequent * 3 * s.taste_features
            ),
            message_width=lambda s: s.features,
        ),
        "mean": Entry(frozendict(default=_SOLVED), net=lambda s: Offsets(biases=False)),
        "biases": Entry(frozendict(default=_SOLVED), net=lambda s: Offsets()),
        "centrality": Entry(
            frozendict(default=frozendict(), paper=frozendict()),
            solve=lambda s, train, mesh: CentralityModel(train, s.centrality_rule, mesh),
            needs="factors",
        ),
        # By default the factorisations add to ridge biases. As published, they add to the mean.
        "mf": Entry(
            frozendict(
                default=frozendict(_FACTORISED, table_penalty=10.0),
                paper=frozendict(_FACTORISED, features=64, table_penalty=5.0),
            ),
            net=lambda s: Factorisation(s.preset != "paper", s.features),
            tuned=("table_penalty", "table_learning_rate", "features"),
            table_weights=lambda s, rated, frequent: rated * s.features,
        ),
        "socialmf": Entry(
            frozendict(
                default=frozendict(_FACTORISED, table_penalty=5.0),
                paper=frozendict(_FACTORISED, features=32, table_penalty=1.5, social_penalty=150.0),
            ),
            net=lambda s: Factorisation(s.preset != "paper", s.features, s.social),
            needs="truster",
            tuned=("table_penalty", "social_penalty", "table_learning_rate", "features"),
            table_weights=lambda s, rated, frequent: rated * s.features,
        ),
        "gcmc-sn": Entry(
            frozendict(default=frozendict(learning_rate=0.04, table_penalty=15.0, patience=50)),
            net=lambda s: _built(GCMC, s),
            tuned=(*_RATES, "dropout", "features"),
            table_weights=lambda s, rated, frequent: frequent * s.features,
        ),
        "popular": Entry(_RANKS, chooser=lambda: Popular),
        "ease": Entry(_RANKS, chooser=lambda: Ease),
        OWN: Entry(_GRAPHREC, tuned=_RATES, members={}),
    }
)


def entry_of(settings: Settings) -> Entry:
    """What holds for the model. Of a user's module, only the presets follow from its family."""
    entry = MODELS[OWN if settings.module else settings.model]
    if settings.task == "ranking":
        return replace(entry, net=None, solve=lambda s, train, mesh: Unrated(), tuned=())
    return entry


def make_net(settings: Settings, module: RatingModel | None = None) -> Any:
    """The user's `module` or the named one, as an ensemble if so set. None for a solved model."""
    if entry_of(settings).solve:
        return None
    build = MODELS[settings.model].net
    net, members = module or (build and build(settings)), settings.members or 1
    return Ensemble(net, members) if net and members > 1 else net
