"""A tagging task without the loop around it."""

from longrnn.config import Config, Reading
from longrnn.data.dataset import Dataset
from longrnn.data.read import read_labelled
from longrnn.processes.cluster import Cluster
from longrnn.runtime.sharding import Devices
from longrnn.stitch.gradients import zero_totals
from longrnn.tasks.tag.train import TagLearner
from longrnn.training.updates import Place
from tests.support import TINY, toy_documents

DOCUMENTS = [*toy_documents(20), *toy_documents(3, 1, (60, 90))]


def make_task(documents=DOCUMENTS, **settings):
    config = Config.of(TINY | {"forget_bias": 3, "valid_fraction": 0} | settings)
    raw = read_labelled(documents, Reading())
    return TagLearner(config, Dataset.prepare(raw, None, config), Place(Devices(), Cluster()))


def gradients(task, split, count):
    steps, params = task.make_steps(split), task.network.initial(0)
    results = []
    for step in range(count):
        results.append(steps.add_gradients(zero_totals(params), params, step))
        steps.commit()
    return results
