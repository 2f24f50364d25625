"""Batches that a device gathers from shards, against those that the host reads."""

import contextlib
import cProfile
import dataclasses
import functools
import operator
import sys
import threading

import jax
import numpy as np
import pytest

import longrnn
from longrnn import Document, registry
from longrnn.data import order, shards
from longrnn.data.packing import Shape
from longrnn.fitting import Job
from longrnn.processes.cluster import Cluster
from longrnn.runtime.sharding import Devices
from longrnn.system.hashing import mix, remix, uniform
from longrnn.system.wide import Wide
from longrnn.tasks.choice import sampled
from longrnn.text.seq2seq.updates import gathered_pairs
from longrnn.training import loop
from longrnn.training.gather import training_window
from longrnn.training.updates import Place, UpdateShape
from tests.support import TINY, toy_documents
from tests.training.tasks import gradients, host_batch, make_task

TEXTS = [*toy_documents(60), *toy_documents(2, 1, (100, 101))]


def numbers(regression):
    rng = np.random.default_rng(0)
    rows = [rng.normal(size=(size, 2)) for size in (700, 3, 450)]
    targets = [np.where(rng.random(len(each)) < 0.1, np.nan, each[:, 0]) for each in rows]
    labels = [np.where(each[:, 0] > 0, "up", "down").tolist() for each in rows]
    return [Document(each, target=target) for each, target in zip(rows, targets if regression else labels, strict=True)]


def task_of(data, shard_bytes, **settings):
    job = Job({"valid_fraction": 0, "hidden_size": 4} | settings, *sampled(data))
    dataset = job.prepare(job.read(data, None, {}))
    task = registry.load(registry.tasks()[job.config.data.task].learner)(
        job.config, dataset, Place(Devices(), Cluster())
    )
    task.shard_bytes = shard_bytes
    return task


def test_a_device_hashes_as_the_host_does():
    counters = np.r_[np.random.default_rng(0).integers(-(2**63), 2**63, 500), -1, 0, 2**32 - 1, 2**32]

    def hashed(*halves):
        bits = remix(Wide.of(mix(7)), (3 * Wide(*halves) + 1) >> 8, 2)
        return (bits.high, bits.low), uniform(Wide(*halves))

    found, floats = jax.jit(hashed)(*dataclasses.astuple(Wide.of(counters)))
    expected = mix(7, (3 * counters.astype(np.uint64) + 1) >> 8, 2)
    np.testing.assert_equal(np.array(found), dataclasses.astuple(Wide.of(expected)))
    np.testing.assert_array_equal(floats, uniform(counters))


@pytest.mark.parametrize("shard_bytes", [1 << 20, 1], ids=["whole", "in shards"])
@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (TEXTS, {"ngrams": 3, "crf": False, "bptt": 16}),
        (TEXTS, {"ngrams": 2, "crf": True, "stride": 3, "bptt": 24}),
        (numbers(False), {"stride": 1, "jitter": 0.3, "bptt": 16}),
        (numbers(True), {"task": "regress", "stride": 4, "jitter": 0.3, "bptt": 32}),
    ],
    ids=["text", "stride and CRF", "numbers", "regression in steps"],
)
def test_a_gathered_window_is_the_one_that_the_host_reads(data, settings, shard_bytes, monkeypatch):
    monkeypatch.setattr(order, "PIECES_IN_A_ROUND", 40)
    monkeypatch.setattr(shards, "_READ_THROUGH", 30)
    task = task_of(data, shard_bytes, batch_size=3, lookahead=3, **settings)
    stride = task.network.stride
    shape = Shape(3, settings["bptt"] // stride.length)
    steps = task.make_steps(UpdateShape([shape], False))
    gather = jax.jit(functools.partial(training_window, stride, shape))
    firsts = set()
    for step in range(1, 90):
        stretch = steps.feed.at(step)
        firsts.add(stretch.steps.start)
        found = gather(stretch.data, stretch.cues[step - stretch.steps.start])
        for array, expected in zip(*map(jax.tree.leaves, (found, host_batch(task, step).read())), strict=True):
            assert array.dtype == expected.dtype
            np.testing.assert_allclose(array, expected, rtol=0, atol=1e-6)
    assert len(firsts) > 1 and task.lanes.epoch(90) > 0
    assert (stretch.data.shards[0].columns[0] is steps.feed.at(0).data.shards[0].columns[0]) == (shard_bytes > 1)


def test_gathered_pairs_are_those_that_the_host_reads_with_each_positions_noise(tmp_path):
    (data := tmp_path / "a.tsv").write_text("".join(f"{'ab' * (n % 9)}c{n}\tx{n * n}\n" for n in range(70)))
    task = task_of(data, 1, task="seq2seq", batch_size=5, seed=3)
    task.data.noise[:] = 0
    (shape,) = task.lanes.shapes
    steps = task.make_steps(UpdateShape([Shape(5, shape.target)], False))
    gather = jax.jit(functools.partial(gathered_pairs, shape))
    for step in range(40):
        stretch = steps.feed.at(step)
        found = gather(stretch.data, stretch.cues[step - stretch.steps.start])
        indices = task.lanes.batch(step)[1]
        np.testing.assert_equal(jax.device_get(found[:4]), task.lanes.reader.read(indices, shape)[:4])
        firsts = [column.read()[indices] for column in (task.data.train.offsets, task.data.train.target_offsets)]
        np.testing.assert_array_equal(found.source_noise[1], mix(3, step, firsts[0] + 1).astype(np.uint32))
        np.testing.assert_array_equal(found.target_noise[1], mix(3, step, 1, firsts[1] + 1).astype(np.uint32))


@pytest.mark.parametrize(
    ("settings", "shape"),
    [({"lookahead": 3}, Shape(4, 16)), ({"bptt": 600}, Shape(4, 100)), ({"bptt": "full"}, Shape(4, 100))],
    ids=["one window", "several", "whole documents"],
)
def test_the_size_of_the_shards_changes_no_bit(settings, shape):
    results = []
    for shard_bytes in (1 << 20, 1):
        task = make_task(TEXTS, dropout=0.3, **settings)
        task.shard_bytes = shard_bytes
        results.append(jax.device_get(gradients(task, UpdateShape([shape], False), 20)))
    np.testing.assert_equal(*results)


@contextlib.contextmanager
def counting_calls():
    """Give a function that counts the calls of Python and C functions so far, in all threads, as cProfile does."""
    profiles = [cProfile.Profile()]

    def watch_this_thread(*_):
        profiles.append(cProfile.Profile())
        profiles[-1].enable()

    def count():  # by `map`, since a generator's steps would count as calls
        return sum(sum(map(operator.attrgetter("callcount"), profile.getstats())) for profile in profiles)

    threading.setprofile(None if sys.version_info >= (3, 12) else watch_this_thread)  # later, one profile sees all
    try:
        with profiles[0]:
            yield count
    finally:
        threading.setprofile(None)


def test_an_update_takes_at_most_30_python_calls(tmp_path, monkeypatch):
    for name in ("_BURST_SECONDS", "_SECONDS_BETWEEN_SAVES"):  # so that a slow machine counts the same
        monkeypatch.setattr(loop, name, 1e9)
    documents = [*toy_documents(500, words=(1, 4)), *toy_documents(5, words=(200, 400))]
    settings = TINY | {"hidden_size": 4, "weight_dropout": 0.1, "valid_fraction": 0, "quiet": True, "stride": 2}
    calls = {}

    def note(row):
        calls[row["step"]] = count()

    longrnn.train(documents, tmp_path / "compiling", steps=100, **settings)
    # Both counts lie within one run, since the calls of its start and of its report vary by thousands.
    with counting_calls() as count:
        longrnn.train(documents, tmp_path / "counted", steps=1200, eval_every=1200, callbacks=[note], **settings)
    assert 1 < (calls[1100] - calls[300]) / 800 <= 30
