"""A tagging task without the loop around it."""

import numpy as np

from longrnn.config import Config, Reading
from longrnn.data.dataset import Dataset
from longrnn.data.read import read_labelled
from longrnn.processes.cluster import Cluster
from longrnn.runtime.sharding import Devices
from longrnn.tasks.tag.train import TagLearner
from longrnn.training.optimiser import Updater
from longrnn.training.updates import Place, Sums
from tests.support import TINY, toy_documents

DOCUMENTS = [*toy_documents(20), *toy_documents(3, 1, (60, 90))]


def make_task(documents=DOCUMENTS, **settings):
    config = Config.of(TINY | {"forget_bias": 3, "valid_fraction": 0} | settings)
    raw = read_labelled(documents, Reading())
    return TagLearner(config, Dataset.prepare(raw, None, config), Place(Devices(), Cluster()))


def gradients(task, split, count):
    """The summed loss, its gradient and its positions in each of the first updates, with the weights held still."""
    bursts = task.make_bursts(split, Updater(task.config.optimiser, task.place.devices), fusing=False)
    params = task.network.initial(0)
    results = []
    for step in range(count):
        (loss, positions), grads = bursts.gradient(params, step)
        results.append(((loss, grads), positions))
        bursts.steps.commit()
    return results


def applied(updater, weights, totals, positions, step):
    """The weights after one step of the optimiser."""
    loss, grads = totals
    return updater.apply(
        weights, (Sums(loss, np.float32(positions)), grads), updater.scalars(range(step, step + 1))[0]
    )[0]
