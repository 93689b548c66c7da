"""The work behind test_devices.py, in a process with eight CPU devices. It pickles the results."""

import pickle
import shutil
import sys
from pathlib import Path

import jax
import numpy as np
import optax

import graphrec_jax as gr
from graphrec_jax.cli.runtime import collect_less
from graphrec_jax.data.synthetic import generate
from graphrec_jax.graph.mesh import device_mesh, put
from graphrec_jax.models.centrality.device import Block
from graphrec_jax.models.centrality.runner import rate_shares
from graphrec_jax.models.registry import make_net
from graphrec_jax.settings import make_settings
from graphrec_jax.train import predict
from graphrec_jax.train.loop import Trainer
from graphrec_jax.train.memory import least_bytes
from graphrec_jax.train.step import Method, Rates, init_state, train_step, train_until
from tests.core import test_ensemble
from tests.serving import shared

# No count here, nor that of the training ratings, is a multiple of 4.
DATA = generate(users=301, items=413, ratings=4999, links=777)
SETTINGS = {"steps": 6, "evaluate_every": 2, "dropout": 0.1}
RATINGS = DATA.to_frame()
SPARSE = generate(users=61, items=2999, ratings=1499, links=77)
compiled = []


def answers(model):
    return {
        "predictions": model.predict(RATINGS["user"], RATINGS["item"]),
        "lists": model.recommend(n=3),
        "devices": model.engine.mesh.size if model.engine.mesh else 1,
    }


def trained(devices):
    compiled.clear()
    model = gr.fit(DATA, devices=devices, **SETTINGS)
    graph, (train, valid, _) = model.engine.graph, gr.split(model.data, 1)
    trainer = Trainer(model.engine.net, graph, valid, model.settings)
    step = trainer.method, trainer.states[0], trainer.graph, trainer.rates, 1
    state = train_until(*step)
    compilations = compiled.count("jit(train_until)")
    memory = train_until.lower(trainer.method, state, *step[2:]).compile().memory_analysis()
    best = sum(x.addressable_data(0).nbytes for x in jax.tree.leaves(state.averaged))
    table = state.optimiser.nu.tables["user_taste", "own", "table"]
    return answers(model) | {
        "report": model.report,
        "losses": [row["loss"] for row in model.history],
        # After one step, Adam's first moment is a tenth of the gradient.
        "gradient": jax.device_get(jax.tree.leaves(state.optimiser.mu.unpacked())),
        "shares": [x.addressable_data(0).size / x.size for x in (graph.rated.source, table)],
        "compilations": compilations,
        "bytes": memory.argument_size_in_bytes + memory.temp_size_in_bytes + best,
        "least_bytes": least_bytes(train, model.settings, devices, 4),
    }


def merged():
    """An ensemble, on a graph whose items with one rating share rows."""
    model = gr.fit(test_ensemble.DATA, members=2, **test_ensemble.SETTINGS)
    assert model.engine.graph.condensed is not None
    return model.engine.mesh.size, model.predict(*test_ensemble.PAIRS)


def gradients_on_other_devices():
    """The same gradient where the graph and the messages were placed for different meshes."""
    mesh = device_mesh(2)
    plain, split = (gr.build_graph(DATA, mesh=m, block_slots=256).trusted for m in (None, mesh))
    assert len(plain.owner) % 2 == 0
    messages = np.random.default_rng(0).normal(size=(plain.owners, 4)).astype("f4")

    def loss(x, links):
        return (gr.aggregate(links, x, gr.Scorer(lambda k, q: (k * q).sum(-1), x, x))[0] ** 2).sum()

    cases = (messages, plain), (messages, jax.device_get(split)), (put(messages, mesh), plain)
    return [np.asarray(jax.jit(jax.grad(loss))(*case)) for case in cases]


def targets_of_a_masked_graph(devices):
    """Outside `jit`, as in a notebook."""
    graph = gr.hide(gr.build_graph(SPARSE, mesh=device_mesh(devices)), np.arange(1499) % 3 == 0)
    return np.array(jax.tree.leaves(gr.sample_targets(jax.random.key(0), graph)[1]))


def moved(folder):
    """Stopped on 8 devices, resumed on 4, and served on 1 and on all."""
    shared.stopped(folder, DATA, **SETTINGS)
    report = gr.fit(DATA, out=folder, resume=True, devices=4, **SETTINGS).report
    served = [answers(gr.Recommender.load(folder, devices=devices)) for devices in (1, None)]
    shutil.rmtree(folder)
    return report, served


def on_four(names):
    """One of the contract's models, trained and served on four devices."""
    task = "ranking" if names[0] in ("popular", "ease") else "rating"
    model = gr.fit(shared.DATA, devices=4, task=task, **shared.chosen(*names))
    return model.engine.mesh.size, shared.everything(model)


def gone_on(devices):
    """A user's module and optimiser, from trained weights."""
    chosen = {"optimiser": optax.adamw(0.01), "steps": 4, "devices": devices, "task": "rating"}
    first = gr.fit(shared.DATA, model=shared.OWN["own"], **chosen)
    return shared.everything(gr.fit(shared.DATA, start=first, **chosen))


def for_tpu(devices):
    """Each program's platforms, device count and text."""
    mesh, net = device_mesh(devices), make_net(make_settings(precision="bf16"))
    graph, method = gr.build_graph(SPARSE, mesh=mesh), Method(net)
    state = init_state.eval_shape(method, graph, 0)

    def prediction(params, graph, pairs):
        encodings = predict._encode.__wrapped__(net, params, graph)
        return predict._terms.__wrapped__(net, params, *encodings, pairs)

    block = np.zeros((16, 24, 32), bool), np.zeros((16, 32), "i4"), np.zeros((16, 8), "f4")
    programs = {
        "step": (lambda *arguments: train_step(method, *arguments), state, graph, Rates()),
        "prediction": (
            prediction,
            jax.eval_shape(lambda x: {"params": x.params}, state),
            graph,
            put(np.zeros((64, 2), "i4"), mesh),
        ),
        "power iteration": (rate_shares, Block(*(put(array, mesh) for array in block))),
    }
    found = {}
    for name, (function, *arguments) in programs.items():
        exported = jax.export.export(jax.jit(function), platforms=["tpu"])(*arguments)
        found[name] = exported.platforms, exported.nr_devices, exported.mlir_module()
    return found


def count_compilation(event, _, fun_name=None, **__):
    if event.endswith("backend_compile_duration"):
        compiled.append(fun_name)


if __name__ == "__main__":
    collect_less()
    jax.monitoring.register_event_duration_secs_listener(count_compilation)
    found = {
        "trained": {devices: trained(devices) for devices in (1, 4, 8)},
        "merged": merged(),
        "targets": [targets_of_a_masked_graph(devices) for devices in (1, 8)],
        "elsewhere": gradients_on_other_devices(),
        "moved": moved(Path(sys.argv[1]).with_name("run")),
        "centrality": [
            answers(gr.fit(DATA, model="centrality", centrality_rule="mean", devices=devices))
            for devices in (1, None)
        ],
        "contract": {names: on_four(names) for names in shared.MODELS[1:]},
        "gone on": [gone_on(devices) for devices in (1, 4)],
        "tpu": {devices: for_tpu(devices) for devices in (1, 8)},
    }
    Path(sys.argv[1]).write_bytes(pickle.dumps(found))
