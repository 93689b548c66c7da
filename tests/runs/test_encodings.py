import json
import shutil
from functools import cache

import jax
import numpy as np
import pandas as pd
import pytest

import graphrec_jax as gr
from graphrec_jax.runs import encodings
from graphrec_jax.runs.reader import read_run
from graphrec_jax.serving import engines
from tests.serving.shared import DATA, everything, trained

QUICK = {"task": "rating", "model": "mf", "steps": 20, "evaluate_every": 10}


@cache
def quick(**chosen):
    return gr.fit(DATA, **QUICK | chosen)


def as_a_command_opens(path):
    return gr.Recommender._read(path, None, None, tables=False)


@pytest.mark.parametrize("model", [trained, quick, lambda: quick(model="mean")])
def test_a_finished_run_predicts_with_no_graph(model, tmp_path, monkeypatch):
    model().save(tmp_path)
    monkeypatch.setattr(engines, "build_graph", None)
    for opened in (gr.Recommender.load(tmp_path), as_a_command_opens(tmp_path)):
        np.testing.assert_array_equal(everything(opened), everything(model()))


def test_training_keeps_the_encodings_of_its_best_weights(tmp_path):
    gr.fit(DATA, out=tmp_path, **QUICK)
    assert read_run(tmp_path).encoded
    kept = everything(as_a_command_opens(tmp_path))
    (tmp_path / "encodings.npz").unlink()
    np.testing.assert_array_equal(everything(as_a_command_opens(tmp_path)), kept)


def test_added_ratings_are_never_served_from_the_earlier_encodings(tmp_path):
    quick().save(tmp_path)
    more = pd.DataFrame({"user": "new", "item": DATA.items.labels[:5], "rating": 1})
    added = gr.Recommender.load(tmp_path).add(more)
    np.testing.assert_array_equal(everything(added), everything(quick().add(more)))
    added.save(tmp_path, overwrite=True)
    np.testing.assert_array_equal(everything(as_a_command_opens(tmp_path)), everything(added))


@pytest.mark.parametrize("change", ["run", "weights", "settings", "code", "platform", "byte"])
def test_encodings_of_anything_else_are_passed_over(change, tmp_path, monkeypatch):
    run, file = tmp_path / "run", tmp_path / "run" / "encodings.npz"
    quick().save(run)
    assert read_run(run).encoded
    if change == "run":
        quick(seed=1).save(tmp_path / "other")
        shutil.copy(tmp_path / "other" / "encodings.npz", file)
    elif change == "weights":
        (about,) = run.glob("checkpoints/*/_CHECKPOINT_METADATA")
        changed = json.loads(about.read_text())
        changed["custom_metadata"]["crc32"]["best"] += 1
        about.write_text(json.dumps(changed))
        with pytest.raises(gr.InputError, match="checksum"):
            as_a_command_opens(run)
        return
    elif change == "settings":
        (run / "run.json").write_text((run / "run.json").read_text().replace('"auto"', '"f32"'))
    elif change == "code":
        monkeypatch.setattr(encodings, "_CODE", b"another release")
    elif change == "platform":
        monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    else:
        raw = bytearray(file.read_bytes())
        raw[len(raw) // 2] ^= 1
        file.write_bytes(raw)
    assert read_run(run).encoded is None


def test_bfloat16_is_kept_exactly(tmp_path):
    side = {"head": jax.numpy.array([[1.5, -3e20]], "bfloat16")}
    encoded = encodings.Encoded(side, side, {}, {})
    (tmp_path / "file").write_bytes(encodings.to_bytes(encoded, "stamp"))
    found = encodings.from_file(tmp_path / "file", "stamp", None).items["head"]
    assert (found.dtype, found.tolist()) == (side["head"].dtype, side["head"].tolist())
