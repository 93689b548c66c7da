"""Clicks in which each user keeps to their club's items, and their friends are in that club."""

from functools import cache

import numpy as np
import pandas as pd

import graphrec_jax as gr

CLUBS, USERS, ITEMS = 6, 240, 300

_random = np.random.default_rng(0)
_user = np.repeat(np.arange(USERS), _random.integers(1, 40, USERS))
_club = np.where(_random.random(len(_user)) < 0.85, _user, _random.integers(0, CLUBS, len(_user)))
_item = (ITEMS // CLUBS * _random.random(len(_user)) ** 2).astype(int) * CLUBS + _club % CLUBS
CLICKS = pd.DataFrame({"user": _user, "item": _item})
_truster = _random.integers(0, USERS, 400)
LINKS = pd.DataFrame(
    {"truster": _truster, "trustee": (_truster + CLUBS * _random.integers(1, 20, 400)) % USERS}
)
DATA = gr.load(CLICKS, trust=LINKS)


@cache
def fitted(model="graphrec"):
    return gr.fit(DATA, model=model)
