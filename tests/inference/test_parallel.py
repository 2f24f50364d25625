import functools

import numpy as np
import pytest

from longrnn import Document
from longrnn.config import Architecture, Reading
from longrnn.data.alphabet import fit_alphabet
from longrnn.data.corpus import encode
from longrnn.data.packing import Shape
from longrnn.data.scheme import Bioes
from longrnn.data.spooling import spool_inputs
from longrnn.inference import schedule
from longrnn.inference.engine import Engine, Schedule
from longrnn.nn.network import Network
from longrnn.nn.sharding import Devices
from longrnn.nn.tagger import Sizes
from longrnn.sizes import GIB
from longrnn.stitch import ledger
from longrnn.stitch.parallel import Cuts
from tests.support import toy_text

HIDDEN, CUTS = 6, Cuts(Shape(3, 256), Shape(4, 16))


def corpus_of(*texts):
    spool = spool_inputs(map(Document, texts), Reading())
    return encode(spool, fit_alphabet(spool, 1)[0], Bioes(()), labelled=False)


@functools.cache
def engine_for(kernel="auto", **shape):
    network = Network(Architecture(HIDDEN, embed_size=4, **shape), Sizes(24, 0, 5), kernel)
    return Engine(network, Devices(), "states"), network


def weights_for(network):
    return {name: np.array(array) for name, array in network.initial(0).items()}


def compared(engine, params, corpus):
    """The largest difference from one whole pass, and the repairs."""
    (whole,) = engine.run(params, corpus, Schedule(Shape(1, 8192), None, 0))
    (group,) = engine.run(params, corpus, Schedule(Shape(1, 1024), CUTS, 0))
    return np.abs(group.outputs.read() - whole.outputs.read()).max(), group.repairs


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(schedule.Scheduler, "most_calls", lambda *_: 1e6)
    monkeypatch.setattr(ledger, "_CHUNK_FLOATS", 1)


@pytest.mark.parametrize(
    "shape",
    [{}, {"layers": 3}, {"layers": 2, "kernel": "portable"}, {"layers": 2, "cell": "gru"}, {"bidirectional": False}],
    ids=str,
)
def test_repaired_seams_give_one_whole_pass(patient, shape):
    engine, network = engine_for(forget_bias=2, **shape)
    rng = np.random.default_rng(len(str(shape)))
    for lengths in ([3001], [1], [256, 0, 16, 1000, 1], rng.integers(0, 90, 60)):
        corpus = corpus_of(*(toy_text(n, n) for n in lengths))
        error, repairs = compared(engine, weights_for(network), corpus)
        assert error < 5e-5 and repairs.settled
        assert repairs.rounds > 1 or max(lengths) < 100


def test_without_repair_the_same_windows_are_wrong(monkeypatch):
    monkeypatch.setattr(ledger.Ledger, "check", lambda self: 0)
    engine, network = engine_for(forget_bias=2)
    assert compared(engine, weights_for(network), corpus_of(toy_text(3001)))[0] > 0.05


def counting(network):
    """Unit 0 of each direction adds 1 for the first character of the alphabet, and takes 1 for the second."""
    params = weights_for(network)
    params["embedding"][:, 0] = 0
    params["embedding"][1:3, 0] = 1, -1
    for side in ("forward", "backward"):
        params[f"stack.{side}.0.hidden_weights"][:, ::HIDDEN] = params[f"stack.{side}.0.input_weights"][:, ::HIDDEN] = 0
        params[f"stack.{side}.0.input_weights"][0, 2 * HIDDEN] = 30
        params[f"stack.{side}.0.bias"][::HIDDEN] = 30, 30, 0, 30
    return params


@pytest.mark.parametrize("kernel", ["auto", "portable"])
def test_a_saturated_count_is_corrected_without_running_again_and_shows_when_it_returns(patient, kernel):
    engine, network = engine_for(kernel)
    error, repairs = compared(engine, counting(network), corpus_of("a" * 4000))
    assert error < 5e-5 and repairs.rounds < 8  # running again would take a round for each block
    assert compared(engine, counting(network), corpus_of("a" * 1500 + "b" * 2000 + "a" * 700))[0] < 5e-5


def test_a_model_that_never_forgets_falls_back_to_sweeps_after_bounded_work():
    engine, network = engine_for()
    error, repairs = compared(engine, counting(network), corpus_of("a" + "c" * 6000 + "b"))
    assert error < 1e-6 and not repairs.settled
    assert repairs.positions < 6000


def test_long_input_runs_in_parallel_unless_asked_not_to_and_short_input_is_one_window():
    engine, long = engine_for()[0], corpus_of("abc" * 400_000)
    assert engine.schedule(long, GIB, None).cuts
    assert not engine.schedule(long, GIB, None, sequential=True).cuts
    assert engine.schedule(corpus_of("abc"), GIB, None)[:2] == (Shape(1, 64), None)


def test_two_million_positions_take_like_work_and_memory_as_one_record_or_ten_thousand(model, monkeypatch):
    work, run = [], Engine.run

    def measured(self, params, corpus, plan, skip):
        (group,) = run(self, params, corpus, plan)
        work.append((plan.bytes, corpus.positions + group.repairs.positions, group.repairs.settled))
        yield group

    monkeypatch.setattr(Engine, "run", measured)
    record = Document(toy_text(199) + " ", [])
    for documents in ([Document(record.content * 10_000, [])], [record] * 10_000):
        assert model.evaluate(documents)["positions"] == 2_000_000
    assert work[1][0] <= work[0][0] < GIB / 2
    assert work[1][1:] == pytest.approx(work[0][1:], rel=0.1) and work[0][2]
