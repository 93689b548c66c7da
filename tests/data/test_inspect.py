import json
import os
import subprocess
import sys

import pytest

from graphrec_jax.cli.main import main


def inspect(capsys, *arguments):
    assert main(["inspect", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_inspect(write, capsys):
    arguments = [write("1,a,9\n1,a,-1\n1,b,0.1\n2,a,3.9\n"), "--trust", write("1,3\n1,1\n", "t")]
    summary = inspect(capsys, *arguments)
    expected = {
        "users": 2,
        "users_without_ratings": 1,
        "items": 2,
        "ratings": 3,
        "links": 1,
        "rating_min": -1,
        "rating_max": 3.9,
        "rating_mean": pytest.approx(1),
        "share_of_users_with_links": 0.5,
        "dropped": {"repeated_ratings": 1, "self_links": 1},
    }
    assert {key: summary[key] for key in expected} == expected
    assert list(summary["degrees"]["ratings_per_user"].values()) == [1, 1.5, 1.5, 2, 2]

    assert main(["inspect", *arguments]) == 0
    output = capsys.readouterr()
    assert "-1 to 3.9" in output.out
    assert output.err == "Dropped repeated ratings: 1; self links: 1\n"


def test_bad_input_is_status_2(write, capsys):
    assert main(["inspect", write("1,2,3\n1,3,x\n")]) == 2
    output = capsys.readouterr()
    assert "ratings.csv, line 2" in output.err
    assert not output.out


def test_a_pipe_is_read_without_importing_jax():
    script = (
        "import sys, graphrec_jax as gr; print(len(gr.load('/dev/stdin')), 'jax' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], input="1,2,3\n", text=True)
    assert output == "1 False\n"


@pytest.mark.parametrize(
    ("arguments", "counts"),
    [
        ("ciao", (7317, 104957, 281867, 111781, 28)),
        ("epinions", (18097, 261679, 756678, 355503, 27)),
        ("filmtrust", (1508, 2071, 35494, 1853, 0)),
        ("formats/filmtrust.inter --trust formats/filmtrust.net", (1508, 2071, 35494, 1853, 0)),
        ("ml-1m-no-timestamps.zip", (6040, 3706, 1000209, 0, 99)),
        ("ml-latest-small.zip", (610, 9724, 100836, 0, 125)),
        ("ml-latest-small.zip --factors formats/ml-10m-movies.dat.gz", (610, 9724, 100836, 0, 112)),
        ("ml-latest-small.zip --factors formats/ml-20m-movies.csv.gz", (610, 9724, 100836, 0, 121)),
        ("formats/ml-100k-partial.zip", (943, 1682, 100000, 0, 89)),
        ("formats/graphrec-toy_dataset.pickle", (705, 1941, 14091 + 3733, 2252, 0)),
    ],
)
def test_real_data(real_data, monkeypatch, capsys, arguments, counts):
    folder = real_data.resolve()
    if arguments.isalpha() and not (folder / f"{arguments}.zip").exists():
        pytest.skip("not downloaded")
    monkeypatch.setenv("GRAPHREC_DATA", str(folder))
    monkeypatch.chdir(folder)
    summary = inspect(capsys, *arguments.split())
    assert tuple(summary[k] for k in ("users", "items", "ratings", "links", "factors")) == counts


@pytest.mark.parametrize("more", [[], ["--json"]])
def test_a_reader_that_has_gone_causes_no_message(more):
    read, write = os.pipe()
    os.close(read)
    words = [sys.executable, "-m", "graphrec_jax", "inspect", "demo", *more]
    done = subprocess.run(words, stdout=write, stderr=subprocess.PIPE, text=True)
    os.close(write)
    assert (done.returncode, done.stderr) == (141, "")
