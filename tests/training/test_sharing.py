"""Work that processes share out, with threads in their place, against the same work done alone."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from longrnn import Document, LongRNNError, registry
from longrnn.data import corpus, shares
from longrnn.data.encoders import alphabet
from longrnn.errors import RunError
from longrnn.fitting import Job
from longrnn.processes.cluster import Cluster
from longrnn.runtime.sharding import Devices
from longrnn.storage import corpus_cache
from longrnn.system import team
from longrnn.system.column import Column
from longrnn.system.units import GIB
from longrnn.training.updates import Place
from tests.support import toy_documents

SMALL = {"hidden_size": 6, "embed_size": 5, "layers": 1}
VALID = [*toy_documents(9, 2), *toy_documents(2, 3, (60, 90)), Document("", []), *toy_documents(30, 4, (1, 2))]


class Thread(Cluster):
    def __init__(self, index, count, barrier=None, table=None):
        self.index, self.count, self._barrier, self._table = index, count, barrier, table

    def gather(self, value):
        return list(map(json.loads, self._messages(json.dumps(value).encode())))

    def _messages(self, message):
        self._table[self.index] = message
        self._barrier.wait()
        messages = list(self._table)
        self._barrier.wait()
        return messages


def in_threads(count, work):
    barrier, table = threading.Barrier(count, timeout=60), [None] * count
    with ThreadPoolExecutor(count) as pool:
        return [pool.submit(work, Thread(index, count, barrier, table)) for index in range(count)]


def job_of(kind, folder):
    settings = {
        "spans": {"ngrams": 3},
        "tokens": {},
        "words": {"task": "lm", "unit": "word", "ngrams": 2},
        "pairs": {"task": "seq2seq", "metric": "exact_match"},
    }[kind]
    data, valid = toy_documents(60), VALID
    if kind == "pairs":
        data = valid = folder / "a.tsv"
        data.write_text("".join(f"{'ab'[: n % 2 + 1]}c{n}\tx{n * n}\n" for n in range(23)))
    if kind == "tokens":
        data = valid = folder / "a.conllu"
        sentence = "# text = a{0} b\n1\ta{0}" + "\t_" * 8 + "\n2\tb" + "\t_" * 8 + "\n\n"
        data.write_text("".join(f"# newdoc\n{sentence.format(n) * (n % 4 + 1)}" for n in range(20)))
    job = Job(SMALL | settings)
    return job, job.read(data, valid, {})


def stored(dataset, folder):
    corpus_cache.save(dataset, folder)
    with np.load(folder / "arrays.npz") as arrays:
        found = {name: array.tobytes() for name, array in arrays.items()}
    about = json.loads((folder / "corpus.json").read_text())
    found |= {name: about[name] for name in ("parts", "counts", "warnings", "alphabet")}
    return found | {path.name: path.read_bytes() for path in folder.iterdir() if path.stem in ("train", "valid")}


@pytest.mark.parametrize("kind", ["spans", "tokens", "words", "pairs"])
def test_a_team_encodes_the_same_bits_as_one_process(kind, tmp_path, monkeypatch):
    jobs = [job_of(kind, tmp_path) for _ in range(4)]
    job, raw = jobs.pop()
    expected = stored(job.prepare(raw), tmp_path / "alone")
    for module in (alphabet, corpus):
        monkeypatch.setattr(module, "CHUNK", 100)
    monkeypatch.setattr(team, "_BLOCK", 100)
    results = in_threads(3, lambda cluster: job.prepare(jobs[cluster.index][1], cluster))
    for index, result in enumerate(results):
        assert stored(result.result(), tmp_path / str(index)) == expected


def test_each_item_is_worked_out_once_and_reaches_all():
    done = []

    def work(cluster):
        def square(n):
            done.append((n, cluster.index))
            return [np.array([n * n])]

        return [int(array[0]) for (array,) in cluster.map(square, range(7))]

    assert [result.result() for result in in_threads(3, work)] == [[n * n for n in range(7)]] * 3
    assert sorted(done) == [(n, n % 3) for n in range(7)]


@pytest.mark.parametrize(("error", "heard"), [(LongRNNError, LongRNNError), (OSError, RunError)])
def test_a_failure_amid_shared_work_ends_all(error, heard):
    def item(n):
        if n == 4:
            raise error("no room")
        return [np.zeros(1)]

    def work(cluster):
        with cluster.together():
            list(cluster.map(item, range(20)))

    errors = [result.exception() for result in in_threads(3, work)]
    assert list(map(type, errors)) == [heard, error, heard]
    assert str(errors[0]).startswith("Process 1: ") and "no room" in str(errors[2])


@pytest.mark.parametrize(
    ("lengths", "count", "most"),
    [
        ([900, 500, 400, 100, 100], 2, 1000),
        ([5] * 100 + [700] + [0, 5] * 200, 3, 755),
        ([5000] + [3] * 100, 4, 5000),
        ([0, 7, 0], 3, 7),
        ([2] * 1000, 7, 288),
    ],
)
def test_shares_hold_each_document_once_and_are_even(lengths, count, most):
    offsets = Column(np.int64)
    offsets.append(np.cumsum([0, *lengths]))
    found = [[n for run in runs for n in run] for runs in shares.divide(offsets, count)]
    assert sorted(n for own in found for n in own) == list(range(len(lengths)))
    assert max(sum(lengths[n] for n in own) for own in found) <= most


@pytest.mark.parametrize(("kind", "count"), [("spans", 2), ("words", 2), ("pairs", 2)])
def test_shared_validation_scores_as_one_process_does(kind, count, tmp_path):
    job, raw = job_of(kind, tmp_path)
    data = job.prepare(raw)
    alone, *parts = (
        registry.load(registry.tasks()[job.config.data.task].learner)(job.config, data, Place(Devices(), cluster))
        for cluster in (Cluster(), *(Thread(index, count) for index in range(count)))
    )
    params = alone.network.initial(0)

    def tally(task):
        task.plan_validation(task.share, GIB)
        return json.loads(json.dumps(task.tally(task.share, params)))

    expected, tallies = alone.scores([tally(alone)]), list(map(tally, parts))
    assert all(tallies)
    found = parts[-1].scores(tallies)
    details, expected_details = found.pop("details", None), expected.pop("details", None)
    assert found == pytest.approx(expected, rel=1e-5)
    if details:
        stretches = details.pop("stretches")
        assert len(stretches) == len(expected_details.pop("stretches"))
        assert all(VALID[s["document"] - 1].content.startswith(s["text"], s["start"]) for s in stretches)
        assert {10, 11} <= {stretch["document"] for stretch in stretches}  # the long ones, one from each share
        assert details | {"loss": 0} == expected_details | {"loss": 0}


def test_a_process_for_which_no_document_is_left_validates_nothing():
    job = Job(SMALL)
    data = job.prepare(job.read(toy_documents(20), toy_documents(1, 3, (60, 90)), {}))
    task = registry.load(registry.tasks()["tag"].learner)(job.config, data, Place(Devices(), Thread(1, 2)))
    assert task.share is None
