import io
import json

import openpyxl
import pandas as pd
import pytest

from graphrec_jax.cli import opening
from graphrec_jax.cli.main import main
from graphrec_jax.cli.tables import visible
from tests.serving.shared import AWKWARD, trained

PAIRS = pd.DataFrame({"user": ["1", "who", "2"] * 3 + ["1"], "item": [*AWKWARD, AWKWARD[0]]})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    trained().save(folder / "run")
    PAIRS.to_csv(folder / "pairs.csv", index=False)
    return folder


@pytest.fixture
def command(folder, capsys, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(opening, "start_jax", lambda _: None)

    def command(name, *arguments, status=0):
        assert main([name, "run", *arguments]) == status
        return capsys.readouterr()

    return command


def test_predict_writes_a_row_for_each_pair(command):
    text = command("predict", "pairs.csv").out
    assert text.startswith("user,item,prediction,known_user,known_item\n")
    table = pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)
    pd.testing.assert_frame_equal(table[["user", "item"]], PAIRS)
    assert table["known_user"][:2].tolist() == ["true", "false"]
    expected = trained().predict(PAIRS["user"], PAIRS["item"])
    assert table["prediction"].astype("float32").tolist() == expected.tolist()


def test_workbooks_and_parquet_keep_ids_as_text(command):
    command("predict", "pairs.csv", "-o", "out.xlsx")
    cells = [row[:2] for row in openpyxl.load_workbook("out.xlsx").active.iter_rows(min_row=2)]
    assert [[cell.value for cell in row] for row in cells] == PAIRS.to_numpy().tolist()
    assert {cell.data_type for row in cells for cell in row} == {"s"}
    command("predict", "pairs.csv", "-o", "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet")[["user", "item"]], PAIRS)


@pytest.mark.parametrize(
    ("output", "cause"),
    [("pairs.csv", "also an input"), ("no/such.csv", "cannot be written"), ("a.xls", "use .csv")],
)
def test_a_bad_output_is_refused(command, output, cause):
    assert cause in command("predict", "pairs.csv", "-o", output, status=2).err


def test_recommend_takes_lists(command, folder):
    (folder / "some.csv").write_text("item\ni20\ni21\ni22\n")
    (folder / "not.csv").write_text("i21\n")
    lists = "--candidates", "some.csv", "--exclude", "not.csv"
    result = command("recommend", "--user", "who", *lists, "--json")
    assert {row["item"] for row in json.loads(result.out)["rows"]} == {"i20", "i22"}
    assert "unknown" in result.err
    everyone = pd.read_csv(io.StringIO(command("recommend", "-n", "2").out))
    assert list(everyone) == ["user", "rank", "item", "prediction", "score"]
    assert everyone["user"].nunique() == 150


def test_evaluate_repeats_the_test_score(command):
    result = json.loads(command("evaluate", "--json").out)
    assert (result["mae"], result["rmse"], result["count"]) == trained().report.test
    assert "warm user, cold item" in command("evaluate").out


def test_explain_prints_markup_as_text(command):
    arguments = "--user", "1", "--item", "[red]x[/red]"
    assert "[red]x[/red]" in command("explain", *arguments).out
    result = json.loads(command("explain", *arguments, "--json").out)
    assert result["prediction"] == trained().predict(1, "[red]x[/red]")[0]
    assert visible("\x1b[2J") == "\\x1b[2J"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("recommend", "--user", "Jos\udce9"), "not valid UTF-8"),
        (("explain", "--user", "1", "--item", "Jos\udce9"), "not valid UTF-8"),
        (("predict", "pairs.csv", "--encoding", "\udce9"), "unknown encoding"),
    ],
)
def test_an_argument_in_another_encoding_is_refused(command, arguments, cause):
    assert cause in command(*arguments, status=2).err
