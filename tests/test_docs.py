"""The manual's examples run, and its links lead somewhere."""

import argparse
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from functools import partialmethod
from pathlib import Path

import numpy as np
import pandas as pd
import pooch
import pytest
import scipy.io

import graphrec_jax as gr
from graphrec_jax.cli.devices import joining
from graphrec_jax.cli.main import build_parser, main
from graphrec_jax.cli.settings import chosen_settings
from graphrec_jax.data.named import NAMES
from graphrec_jax.data.synthetic import generate
from graphrec_jax.settings import PRESETS, make_settings
from graphrec_jax.train.tuning import tune
from tests.serving.shared import DATA, trained

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHELL = ("", "sh", "bash")
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)

RATINGS = DATA.to_frame()
TRUST = pd.DataFrame({"truster": DATA.truster + 1, "trustee": DATA.trustee + 1})
STAND_INS = dict.fromkeys([*NAMES, "DATA"], "small") | {"RUN": "trained"}
SHORTER = {
    "tune": ["--trials", "2"],
    "compare": ["--seeds", "1"],
    "reproduce": ["--data", "small", "--models", "centrality"],
}


def blocks(page, *languages):
    found = FENCE.findall(page.read_text())
    return [textwrap.dedent(text) for language, text in found if language in languages]


def examples(page):
    return blocks(page, "python")


def shell_lines(page):
    """The words of each line in the page's shell blocks. An [optional] word is taken as given."""
    lines = "".join(blocks(page, *SHELL)).replace("\\\n", " ").splitlines()
    return [
        [word.strip("[]") for word in shlex.split(line, comments=True)]
        for line in lines
        if re.search(r"\bgraphrec ", line)
    ]


def commands(page):
    """The arguments of each `graphrec`: in a block, behind a launcher, or whole in a sentence."""
    in_blocks = [" ".join(words).partition("graphrec ")[2] for words in shell_lines(page)]
    in_text = re.findall(r"`graphrec (\w+\s[^`]+)`", FENCE.sub("", page.read_text()))
    return [line.split() for line in in_blocks + in_text if line and "--help" not in line]


def local_lines(page):
    """Not what reaches for other hosts, nor `bench`, which compiles afresh for every row."""
    elsewhere = re.compile(r"^(?!graphrec )|^graphrec bench|://|--coord|--dist")
    return [words for words in shell_lines(page) if not elsewhere.search(" ".join(words))]


def pages_with(find):
    return pytest.mark.parametrize("page", list(filter(find, PAGES)), ids=lambda page: page.name)


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory):
    """The files that the examples name. All hold one graph, so that they share their programs."""
    folder = tmp_path_factory.mktemp("reader")
    (folder / "small").mkdir()
    genres = DATA.items.labels[DATA.factor_item], DATA.factors.labels[DATA.factor_index]
    genres = pd.DataFrame(dict(zip(["item", "genre"], genres, strict=True)))
    for frame, names in (
        (RATINGS, "ratings.csv ratings.parquet small/ratings.csv held-out.csv"),
        (TRUST, "trust.csv trust.parquet friends.csv small/trust.csv"),
        (genres, "genres.csv small/factors.csv"),
        (RATINGS[["user", "item"]], "pairs.csv"),
    ):
        for name in names.split():
            (frame.to_csv if name.endswith(".csv") else frame.to_parquet)(
                folder / name, index=False
            )
    columns = DATA.user_index, DATA.item_index, np.ones(len(DATA)), DATA.rating
    scipy.io.savemat(folder / "rating.mat", {"rating": np.column_stack(columns)})
    trained().save(folder / "trained")
    return folder


@pytest.fixture
def readers_folder(readers_files, tmp_path, monkeypatch):
    """Work in a copy of those files, with short trainings and no download."""
    monkeypatch.chdir(shutil.copytree(readers_files, tmp_path / "reader"))
    monkeypatch.setenv("GRAPHREC_DATA", str(tmp_path))
    monkeypatch.setattr(pooch.Pooch, "fetch", lambda _, name, **__: pytest.fail(f"fetches {name}"))
    short = PRESETS["graphrec"] | {"default": {"max_steps": 5, "members": 2}}
    monkeypatch.setattr("graphrec_jax.settings.PRESETS", PRESETS | {"graphrec": short})
    monkeypatch.setattr(gr, "tune", lambda *args, **named: tune(*args, **named | {"trials": 2}))
    monkeypatch.setattr(gr, "generate", lambda **sizes: generate(**sizes) and DATA)
    # `reproduce` would drop the programs that the other pages need.
    monkeypatch.setattr("jax.clear_caches", lambda: None)


def readers_own():
    """What the examples take the reader to have."""
    return {
        "gr": gr,
        "data": DATA,
        "model": trained(),
        "users": RATINGS["user"][:3],
        "items": RATINGS["item"][:3],
        "sold_out": RATINGS["item"][:3],
        "ratings_df": RATINGS.set_axis(["buyer", "sku", "stars"], axis=1),
        "trust_df": TRUST,
        "new_ratings": RATINGS[:2].assign(user="new"),
        "new_links": TRUST[:2].assign(truster="new"),
        "adjacency": 1 - np.eye(3),
        "incidence": np.ones((2, 3)),
    }


@pages_with(examples)
def test_python_examples_run(page, readers_folder):
    names = readers_own()
    for example in examples(page):
        exec(compile(example, page.name, "exec"), names)
    assert np.isfinite(names["model"].predict(names["users"], names["items"])).all()


@pages_with(local_lines)
def test_shell_examples_run(page, readers_folder):
    for _, name, *words in local_lines(page):
        words = [name, *(STAND_INS.get(word, word) for word in words), *SHORTER.get(name, [])]
        if "--steps" in words:
            words += ["--steps", "5"]
        assert main(words) == 0, words


@pages_with(commands)
def test_every_command_is_accepted(page, monkeypatch):
    # An option that has been given a longer name would pass as its abbreviation.
    strict = partialmethod(argparse.ArgumentParser.__init__, allow_abbrev=False)
    monkeypatch.setattr(argparse.ArgumentParser, "__init__", strict)
    for words in commands(page):
        args = build_parser().parse_args(words)
        joining(args, {})  # checks the options, and joins nothing
        if "settings" in args:
            args.settings = None  # a file that an earlier command writes
            make_settings(**chosen_settings(args))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_escapes_these_tests(page):
    known = {*SHELL, "python", "json", "text"}
    assert {language for language, _ in FENCE.findall(page.read_text())} <= known
    assert not re.search(r"\b(gr|model)\.\w+\(|^import ", "".join(blocks(page, *SHELL)), re.M)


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
