"""Warming up, pickling and forks."""

import contextlib
import copy
import multiprocessing
import pickle
import re
import shutil
import sys
from pathlib import Path

import jax.monitoring
import numpy as np
import pytest

import longrnn
from longrnn import LongRNNError
from longrnn import model as model_module
from longrnn.runtime import engine, packed
from tests import stored
from tests.networks import Small
from tests.support import run_python, toy_text

slow = pytest.mark.slow


@contextlib.contextmanager
def compilations():
    """Each program that is lowered, which happens even if a cache on disk has its machine code."""
    events = []

    def note(event, *_, **about):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            events.append(about)

    jax.monitoring.register_event_duration_secs_listener(note)
    yield events
    jax.monitoring.unregister_event_duration_listener(note)


@pytest.mark.parametrize(
    ("name", "whole"),
    [("v2-stride-crf", False), pytest.param("v1-lm", False, marks=slow), pytest.param("v1-tag", True, marks=slow)],
)
def test_after_warming_up_no_length_and_no_list_compiles(tmp_path, monkeypatch, name, whole):
    if not whole:
        monkeypatch.setattr(packed, "_WINDOWS_OF_ONE_LANE", (64,))
        monkeypatch.setattr(packed, "_WINDOWS_OF_MANY", (128,))
        monkeypatch.setattr(engine, "_WARMED_LENGTHS", (1 << 15,))
    model = stored.untrained(tmp_path, name, hidden_size=7) if name != "v1-lm" else stored.load(name)
    text = stored.content(name, 1000) * 150
    lengths = [0, *np.geomspace(1, len(text), 14).astype(int)]
    with compilations() as warming:
        model.warm_up()
    with compilations() as later:
        found = [model.probabilities(text[:length]) for length in lengths]
        for length in lengths[:-2]:
            model.hidden_states(text[:length], sequential=length % 2 == 0)
        for count in (2, 9, 300):
            texts = [text[: lengths[number % 9]] for number in range(count)]
            list(model.hidden_states_many(texts))
            list(model.tag_many(texts)) if model.labels else model.generate(texts[-1], length=2)
    assert 0 < len(warming) < 50 and later == []
    with compilations() as with_a_window:
        for length, rows in zip(lengths[-5:], found[-5:], strict=True):
            np.testing.assert_allclose(rows, model.probabilities(text[:length], window=96, sequential=True), atol=1e-4)
    assert with_a_window


@pytest.fixture(autouse=True)
def no_copies():
    model_module._loaded_again.cache_clear()


def test_a_model_pickles_by_its_path_and_its_options(trained, monkeypatch):
    monkeypatch.chdir(trained.parent)
    model = longrnn.load(trained.name, memory="9GiB", devices=1)
    data = pickle.dumps(model)
    monkeypatch.chdir("/")
    first, second = pickle.loads(data), copy.deepcopy(pickle.loads(data))
    assert len(data) < 1000
    assert first.tag("ab 123 ") == model.tag("ab 123 ") != []
    assert (first.history, first._memory) == (model.history, "9GiB")
    assert second._network is first._network and not hasattr(second, "nothing")


def test_a_copy_has_its_originals_network_kernel_and_precision(tmp_path):
    stored.untrained(tmp_path, "v1-tag", Small)
    for options in ({"kernel": "portable"}, {"dtype": "int8"}):
        model = longrnn.load(tmp_path / "model", network=Small, **options)
        twin = pickle.loads(pickle.dumps(model))
        assert (twin.kernel, twin._identity) == (model.kernel, model._identity)


def test_a_model_pickles_by_its_url(trained):
    fsspec = pytest.importorskip("fsspec")
    fsspec.filesystem("memory").put(str(trained / "model"), "/pickled/model", recursive=True)
    model = longrnn.load("memory://pickled/model")
    twin = pickle.loads(pickle.dumps(model))
    assert twin.path != model.path and repr(twin) == repr(model)
    model_module._loaded_again.cache_clear()
    assert (twin.path / "model.json").exists()
    fsspec.filesystem("memory").rm("/pickled", recursive=True)


def test_a_copy_whose_files_have_changed_says_so_when_it_is_used(tmp_path):
    data = pickle.dumps(stored.untrained(tmp_path, "v1-tag"))
    stored.untrained(tmp_path, "v1-tag", hidden_size=5)
    twin = pickle.loads(data)
    with pytest.raises(LongRNNError, match="has changed since"):
        twin.tag("ab")
    shutil.rmtree(tmp_path / "model")
    with pytest.raises(LongRNNError, match="does not exist"):
        twin.tag("ab")


@slow
def test_a_pool_that_spawns_takes_a_model(model):
    texts = [toy_text(30, seed) for seed in range(4)]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map_async(model.tag, texts, 1).get(300) == list(model.tag_many(texts))


@slow
def test_the_manuals_examples_run(tmp_path, monkeypatch):
    page = Path(__file__).parents[2] / "docs" / "serving.md"
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert len(examples) == 5
    exec("\n".join(example for example in examples if "warm_up" not in example), {"__name__": "not the main module"})


FORKS = """
import multiprocessing, sys
import jax

def load(_=None):
    import longrnn
    return longrnn.load(sys.argv[1])

def tag(text):
    return model.tag(text)

def count(text):
    return len(load().tag(text))

def forked(function):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            print(pool.apply_async(function, ["ab 123 "]).get(200))
        except Exception as error:
            print(type(error).__name__, "spawn" in str(error))

forked(count)
jax.numpy.zeros(1).block_until_ready()
forked(load)
model = load()
for function in (load, tag, model.tag):
    forked(function)
print(count("ab 123 "))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="a fork from before the import shows only in /proc")
@slow
def test_a_fork_is_refused_at_once_if_jax_had_started_and_only_then(trained):
    result = run_python("-c", FORKS, trained)
    assert result.stdout.splitlines() == ["1", *["LongRNNError True"] * 4, "1"], result.stderr
