"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import graphrec_jax as gr
from tests.serving.shared import DATA, trained

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def readers_own():
    """What the examples take the reader to have."""
    ratings = DATA.to_frame()
    trust = pd.DataFrame({"truster": DATA.truster + 1, "trustee": DATA.trustee + 1})
    ratings.to_csv("ratings.csv", index=False)
    trust.to_csv("friends.csv", index=False)
    return {
        "gr": gr,
        "data": DATA,
        "model": trained(),
        "users": ratings["user"][:3],
        "items": ratings["item"][:3],
        "sold_out": ratings["item"][:3],
        "ratings_df": ratings.set_axis(["buyer", "sku", "stars"], axis=1),
        "trust_df": trust,
        "new_ratings": ratings[:2].assign(user="new"),
        "new_links": trust[:2].assign(truster="new"),
        "adjacency": 1 - np.eye(3),
        "incidence": np.ones((2, 3)),
    }


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = readers_own()
    for example in examples(page):
        exec(compile(example, page.name, "exec"), names)
    assert np.isfinite(names["model"].predict(names["users"], names["items"])).all()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_importing_every_name_sets_no_option_and_starts_no_back_end():
    code = """
import sys, graphrec_jax as gr
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
for name in gr.__all__:
    getattr(gr, name)
assert {name: jax.config.values[name] for name in before} == before
jax.config.update("jax_num_cpu_devices", 3)  # refused once a back end has started
print(jax.device_count("cpu"))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "3"
