"""benchmarks/interfaces.py: its commands are real ones, and a short run gives the chosen rows."""

import subprocess
import sys

import graphrec_jax as gr
from benchmarks import interfaces
from graphrec_jax.cli.main import COMMANDS, build_parser


def test_it_has_a_valid_line_for_each_command(tmp_path):
    job = interfaces.prepare("generated:2k", tmp_path, steps=1)
    data = gr.load(job.source, factors=job.factors[1])
    assert len(data) == 2000
    assert min(len(data.truster), len(data.factors)) > 0
    lines, parser = interfaces.command_lines(job), build_parser()
    assert set(lines) == set(interfaces.GROUPS["commands"])
    assert {words[0] for words in lines.values()} == set(COMMANDS)
    for words in lines.values():
        parser.parse_args(list(map(str, words)))


def test_it_prints_the_chosen_rows_cold_and_warm():
    words = [sys.executable, interfaces.__file__, "generated:2k", "--only", "gr.split", "inspect"]
    header, _, *lines = subprocess.check_output(words, text=True).splitlines()
    assert header == "| Seconds | generated:2k cold | generated:2k warm |"
    cells = [line.strip("| ").split(" | ") for line in lines]
    assert [name for name, _, _ in cells] == ["`inspect`", "`gr.split`"]
    assert all(float(seconds) > 0 for _, *times in cells for seconds in times)
