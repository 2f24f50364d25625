import errno
import functools

import numpy as np
import pytest

from longrnn import Document
from longrnn.config import Architecture, Reading
from longrnn.data.corpus import encode
from longrnn.data.packing import Shape
from longrnn.data.read import read_inputs
from longrnn.data.strip import Strip
from longrnn.encoders.alphabet import fit_alphabet
from longrnn.kernels import host_loops
from longrnn.labels.bioes import Bioes
from longrnn.nn.context import Sizes
from longrnn.runtime import schedule
from longrnn.runtime.engine import Engine, Schedule
from longrnn.runtime.network import Network
from longrnn.runtime.sharding import Devices
from longrnn.stitch import seam_records
from longrnn.stitch.parallel import Cuts
from longrnn.system.column import Column
from longrnn.system.units import GIB
from tests.support import toy_text

HIDDEN, CUTS = 6, Cuts(Shape(3, 256), Shape(4, 16))


def corpus_of(*texts):
    raw = read_inputs(map(Document, texts), Reading())
    return encode(raw, fit_alphabet(raw, 1)[0], Bioes(()), labelled=False)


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
    monkeypatch.setattr(seam_records, "_CHUNK_FLOATS", 1)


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
    monkeypatch.setattr(seam_records.SeamRecords, "check", lambda self: 0)
    engine, network = engine_for(forget_bias=2)
    assert compared(engine, weights_for(network), corpus_of(toy_text(3001)))[0] > 0.05


def test_a_full_disk_is_reported_although_a_thread_writes_the_outputs(patient, monkeypatch):
    write_lanes = Column.write_lanes

    def failing(column, *given):
        if column.shape == (2 * HIDDEN,):
            raise OSError(errno.ENOSPC, "No space left on device")
        write_lanes(column, *given)

    monkeypatch.setattr(Column, "write_lanes", failing)
    engine, network = engine_for(forget_bias=2)
    for length in (10, 3001):
        with pytest.raises(OSError, match="No space"):
            compared(engine, weights_for(network), corpus_of(toy_text(length)))


def test_a_strips_lanes_hold_what_lies_at_each_position():
    inputs = Column(np.uint8, (2,))
    inputs.append(values := np.random.default_rng(0).integers(1, 200, (60, 2)))
    edges, firsts = [5, 12, 12, 13, 26, 47], np.array([0, 7, 14, 3, 3, 35, 42, 38, 28, 35, 42, 42])
    window = Strip(inputs, np.array(edges)).read(firsts, 7)
    positions = 5 + firsts + np.arange(7)[:, None]
    np.testing.assert_array_equal(window.inputs, values[positions] * (positions < 47)[..., None])
    np.testing.assert_array_equal(window.starts, np.isin(positions, edges) | (positions >= 47))
    np.testing.assert_array_equal(window.ends, np.isin(positions + 1, edges) | (positions >= 47))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("compiled", [False, True])
def test_a_check_of_what_changed_equals_one_of_every_block(request, monkeypatch, reverse, compiled):
    if compiled:
        request.getfixturevalue("native_kernels")
    else:
        monkeypatch.setattr(host_loops, "load", lambda: None)
    monkeypatch.setattr(seam_records, "_CHUNK_FLOATS", 1)
    rng, blocks, units = np.random.default_rng(0), 205, 11
    checked, passages = (
        seam_records.SeamRecords(blocks, units, reverse=reverse),
        np.empty((blocks, 5, units), np.float32),
    )
    for changed in (np.arange(blocks), np.array([204, 0, 63, 64]), np.arange(90, 140), np.array([7])):
        passages[changed] = rng.random((len(changed), 5, units)) * np.array([1, 1, 0.9, 8, 8])[:, None]
        passages[50, 3, 0] = np.nan
        checked.record(changed, passages[changed, None])
        assert (checked.check() == blocks) == (len(changed) == blocks)
        running = np.zeros(units, np.float32)
        for block in range(blocks)[:: -1 if reverse else 1]:
            entered, left, kept, below, above = passages[block]
            error = running - entered
            np.testing.assert_array_equal(checked.wanted(np.array([block]))[0], running)
            assert checked.wrong[block] != np.all((-below <= error) & (error <= above))
            running = left + kept * error
        assert checked.wrong[50] and 20 < checked.wrong.sum() < blocks - 20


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


@pytest.mark.slow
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
