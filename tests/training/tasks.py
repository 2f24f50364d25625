"""A tagging task without the loop around it."""

import dataclasses
import itertools

import numpy as np

from longrnn.config import Config, Reading
from longrnn.data.dataset import Dataset
from longrnn.data.packing import spread
from longrnn.data.read import read_labelled
from longrnn.data.windows import Batch, Noise
from longrnn.processes.cluster import Cluster
from longrnn.runtime.sharding import Devices
from longrnn.system.column import DerivedColumn
from longrnn.system.hashing import mix
from longrnn.tasks.tag.train import TagLearner
from longrnn.training.bursts import bursts_of
from longrnn.training.updates import Place, Sums
from tests.support import TINY, toy_documents

DOCUMENTS = [*toy_documents(20), *toy_documents(3, 1, (60, 90))]


def make_task(documents=DOCUMENTS, **settings):
    config = Config.of(TINY | {"forget_bias": 3, "valid_fraction": 0} | settings)
    raw = read_labelled(documents, Reading())
    return TagLearner(config, Dataset.prepare(raw, None, config), Place(Devices(), Cluster()))


def gradients(task, split, count):
    """The summed loss, its gradient and its positions in each of the first updates, with the weights held still."""
    bursts = bursts_of(task, split, fusing=False)
    params = task.network.initial(0)
    results = []
    for step in range(count):
        ((loss, positions, *_), grads), bursts.steps.carries = bursts.gradient(params, step)
        results.append(((loss, grads), positions))
    return results


def host_batch(task, step):
    """The batch of an update, for the host to read."""
    lanes, stride = task.lanes, task.network.stride
    number, index = lanes.locate(step)
    corpus = in_steps(lanes.corpus, stride, lanes.offsets, lanes.shift(number)) if stride.width > 1 else lanes.corpus
    size, bptt = lanes.batches.batch_size, lanes.batches.bptt
    noise = Noise(mix(lanes.seed, step), step, stride.noise(lanes.noise))
    if bptt == "full":
        return Batch.of(corpus, spread(*lanes.documents(step), size), noise)
    return Batch(corpus, lanes.layout(number), index * bptt, (index + 1) * bptt, range(size), noise)


def in_steps(corpus, stride, step_offsets, shift):
    """A corpus with a row for each step, by padding each document."""
    inputs, targets = [], []
    gap = np.nan if corpus.targets.dtype.kind == "f" else -1
    documents = itertools.pairwise(corpus.offsets.read())
    for (start, stop), steps in zip(documents, np.diff(step_offsets.read()), strict=True):
        firsts = stride.length * np.arange(steps)[:, None]
        rows = np.pad(corpus.inputs.read(start, stop), [(shift + stride.halo, 99), (0, 0)])
        inputs.append(rows[firsts + np.arange(stride.width)].reshape(steps, stride.width * rows.shape[1]))
        rows = np.pad(np.c_[corpus.targets.read(start, stop)], [(shift, 99), (0, 0)], constant_values=gap)
        targets.append(rows[firsts + np.arange(stride.length)])
    inputs, targets = (DerivedColumn.of(np.concatenate(rows)) for rows in (inputs, targets))
    return dataclasses.replace(corpus, inputs=inputs, targets=targets, offsets=step_offsets)


def applied(updater, weights, totals, positions, step):
    """The weights after one step of the optimiser."""
    loss, grads = totals
    (scalars,) = updater.scalars(range(step, step + 1))
    return updater.apply(weights, (Sums(loss, np.float32(positions)), grads), scalars)[0]
