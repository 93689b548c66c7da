"""One small data set and its trained models, so that each program is compiled once."""

import signal
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import pandas as pd
import pytest

import graphrec_jax as gr
from graphrec_jax import fitting
from graphrec_jax.data.ids import Ids
from graphrec_jax.data.synthetic import generate
from graphrec_jax.own import describe
from graphrec_jax.settings import PRESETS
from tests.serving.own import DotAttention, Normed

AWKWARD = ["=1+1", 'say "hi"', "a,b", "[red]x[/red]", "007", "two\nlines", "<r>x</r>", "NA", "é"]
STEPS = 30

_plain = generate(users=150, items=600, ratings=3000, links=500)
DATA = replace(_plain, items=Ids(pd.Index(AWKWARD + [f"i{n}" for n in range(len(AWKWARD), 600)])))


SHORT = {"max_steps": STEPS, "evaluate_every": 10}
OWN = {"own": Normed(), "replaced": gr.GraphRec(paper=True, attention=DotAttention, social=False)}
MODELS = [(name, "default") for name in PRESETS]
MODELS += [("graphrec", "paper"), ("own", "default"), ("replaced", "paper")]


def chosen(model="graphrec", preset="default"):
    """The keywords of `fit` for a built-in model, or for one of `OWN`."""
    members = {"members": 2} if (model, preset) == ("graphrec", "default") else {}
    return {"model": OWN.get(model, model), "preset": preset} | members | SHORT


def trained(model="graphrec", preset="default"):
    return _trained(model, preset)


@cache
def _trained(*names):
    return gr.fit(DATA, **chosen(*names))


def reopened(folder, model):
    """The run in `folder`, which holds `model`."""
    own = {describe(module): module for module in OWN.values()}
    return gr.Recommender.load(folder, model=own.get(model.settings.module))


def only_ranks(model):
    return model.settings.task == "ranking"


def answers(model, users, items):
    """The pairs' predicted ratings or, from a model that only ranks, their scores."""
    if only_ranks(model):
        return model.predict_frame(users, items)["score"].to_numpy()
    return model.predict(users, items)


def everything(model):
    """An answer for each rating of the data."""
    ratings = DATA.to_frame()
    return answers(model, ratings["user"], ratings["item"])


def stopped(folder, data=DATA, **keywords):
    """The run that Ctrl-C leaves when it comes at the first evaluation."""
    row, earlier = fitting.history_row, signal.signal(signal.SIGINT, signal.default_int_handler)
    stop = patch.object(fitting, "history_row", lambda e: signal.raise_signal(2) or row(e))
    with stop, pytest.raises(KeyboardInterrupt):
        gr.fit(data, out=folder, **keywords)
    signal.signal(signal.SIGINT, earlier)
    module = keywords.get("model")
    return gr.Recommender.load(folder, model=None if isinstance(module, str) else module)
