import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from longrnn import Document
from longrnn.config import Architecture, Reading
from longrnn.data.corpus import encode
from longrnn.data.encoders.alphabet import fit_alphabet
from longrnn.data.labels.bioes import Bioes
from longrnn.data.labels.tracks import Tracks
from longrnn.data.packing import Shape
from longrnn.data.read import read_inputs
from longrnn.data.stride import Stride
from longrnn.data.strip import Strip
from longrnn.nn.context import Sizes
from longrnn.runtime import schedule, strip_windows
from longrnn.runtime.engine import Engine, Schedule
from longrnn.runtime.network import Network
from longrnn.runtime.outputs import DeviceColumn
from longrnn.runtime.sharding import Devices
from longrnn.stitch import seam_records
from longrnn.stitch.parallel import Cuts, Stitching
from longrnn.system.units import GIB
from tests.accelerators import made_up_tpu, running_on
from tests.support import toy_text

HIDDEN, CUTS = 6, Cuts(Shape(3, 128), Shape(4, 16), calls=2)


def corpus_of(*texts):
    raw = read_inputs(map(Document, texts), Reading())
    return encode(raw, fit_alphabet(raw, 1)[0], Tracks.of(Bioes(())), labelled=False)


@functools.cache
def engine_for(kernel="auto", **shape):
    network = Network(Architecture(HIDDEN, embed_size=4, **shape), Sizes(24, 0, 5), kernel)
    return Engine(network, Devices(), "states"), network


def weights_for(network, forget_bias=2):
    """Like the initial ones, which would take a program to make."""
    rng = np.random.default_rng(0)
    params = {name: np.float32(rng.uniform(-0.4, 0.4, array.shape)) for name, array in network.shapes.items()}
    params["embedding"] *= 4
    for name in filter(lambda name: name.startswith("stack") and name.endswith("bias"), params):
        params[name][:] = 0
        params[name][HIDDEN : 2 * HIDDEN] = forget_bias
    return params


def compared(engine, params, corpus):
    """The largest difference from one whole pass, and the repairs."""
    (whole,) = engine.run(params, corpus, Schedule(Shape(1, 8192), None, 0))
    (group,) = engine.run(params, corpus, Schedule(Shape(1, 1024), CUTS, 0))
    return np.abs(group.outputs.read() - whole.outputs.read()).max(), group.repairs


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(schedule.Scheduler, "most_calls", lambda *_: 1e6)


@pytest.mark.parametrize(
    "shape",
    [{}, {"layers": 3}, {"kernel": "portable"}, {"cell": "gru", "layers": 2, "bidirectional": False}],
    ids=str,
)
def test_repaired_seams_give_one_whole_pass(patient, shape):
    engine, network = engine_for(**shape)
    rng = np.random.default_rng(len(str(shape)))
    for lengths in ([3001], [1], [256, 0, 16, 1000, 1], rng.integers(0, 90, 60)):
        corpus = corpus_of(*(toy_text(n, n) for n in lengths))
        error, repairs = compared(engine, weights_for(network), corpus)
        assert error < 5e-5 and repairs.settled
        assert repairs.rounds > 1 or max(lengths) < 100


def test_without_repair_the_same_windows_are_wrong(monkeypatch):
    monkeypatch.setattr(Stitching, "_settle_among", lambda *_: True)
    engine, network = engine_for()
    assert compared(engine, weights_for(network), corpus_of(toy_text(3001)))[0] > 0.05


@pytest.mark.parametrize("stride", [1, 4])
@pytest.mark.parametrize("place", [{"kept_steps": 4096}, {"cached_stretches": 2}], ids=["kept", "recomputed"])
def test_outputs_on_the_device_are_those_of_a_whole_pass_wherever_they_are_read(patient, stride, place):
    engine, network = engine_for(stride=stride)
    params = weights_for(network)
    corpus = corpus_of(*(toy_text(n, n) for n in (0, 701, 1, 0, 2, 1702, 8, 1203, 0)))
    (whole,) = engine.run(params, corpus, Schedule(Shape(1, 8192), None, 0))
    expected = np.pad(whole.outputs.read(), [(0, 900), (0, 0)])
    (group,) = engine.run(params, corpus, Schedule(Shape(1, 1024), CUTS._replace(last_lanes=1), 0, **place))
    assert isinstance(group.outputs, DeviceColumn) and group.repairs.settled
    np.testing.assert_allclose(group.outputs.read(), expected[:-900], atol=5e-5)
    for start, size in itertools.product((0, 699, 3000, 750, corpus.positions), (7, 900)):
        np.testing.assert_allclose(group.outputs.on_device(start, size), expected[start : start + size], atol=5e-5)


def test_sweeps_leave_their_outputs_on_the_device_too():
    engine, network = engine_for(stride=4)
    params = weights_for(network)
    corpus = corpus_of(*(toy_text(n, n) for n in (701, 0, 2, 1702, 8)))
    (on_host,), (kept,) = (
        engine.run(params, corpus, Schedule(Shape(1, 8192), None, 0, kept_steps=n)) for n in (0, 4096)
    )
    assert isinstance(kept.outputs, DeviceColumn) and not isinstance(on_host.outputs, DeviceColumn)
    np.testing.assert_array_equal(kept.outputs.read(), on_host.outputs.read())


@pytest.mark.parametrize("stride", [Stride(), Stride(3), Stride(3, 7), Stride(1, 2), Stride(4, 4)], ids=str)
def test_a_window_made_on_the_device_is_what_the_host_reads_at_its_steps(stride):
    corpus = corpus_of(*(toy_text(n, n) for n in (5, 7, 0, 1, 13, 21, 9)))
    offsets = stride.step_offsets(corpus.offsets)
    edges = offsets.read(1, 7)
    strip = Strip(stride._replace(halo=0).view(corpus, offsets).inputs, edges, np.dtype(np.uint8))
    margin = strip_windows.margin_of(stride)
    firsts = np.array([0, 2, 5, len(strip) - 3, len(strip)])
    lanes = [strip.read(first - margin, first + 6 + margin) for first in firsts]
    window = strip_windows.window_of(stride, jax.tree.map(lambda *rows: np.stack(rows), *lanes))
    steps = edges[0] + firsts + np.arange(6)[:, None]
    padding = steps >= edges[-1]
    np.testing.assert_array_equal(window.inputs, stride.view(corpus, offsets).inputs.take(np.where(padding, -1, steps)))
    np.testing.assert_array_equal(window.starts, np.isin(steps, edges) | padding)
    np.testing.assert_array_equal(window.ends, np.isin(steps + 1, edges) | padding)


@pytest.mark.parametrize("form", [seam_records.walked, seam_records.composed])
def test_both_forms_of_the_check_equal_a_plain_loop_over_every_block(form):
    rng = np.random.default_rng(0)
    blocks, units = 205, 11
    records = seam_records.blank(blocks, units)
    passages = np.empty((blocks, 5, units), np.float32)
    check = jax.jit(form)
    for changed in (np.arange(blocks), np.array([204, 0, 63, 64]), np.arange(90, 140), np.array([7]), np.arange(0)):
        passages[changed] = rng.random((len(changed), 5, units)) * np.array([1, 1, 0.9, 8, 8])[:, None]
        passages[50, 3, 0] = np.nan
        running = rng.random(units, np.float32)
        wanted, wrong = check(seam_records.recorded(records, changed, passages[changed]), running)
        records = seam_records.SeamRecords(jnp.array(passages), wanted, wrong, jnp.zeros(blocks, bool))
        wanted, wrong = np.asarray(wanted), np.asarray(wrong)
        for block, (entered, left, kept, below, above) in enumerate(passages):
            error = running - entered
            np.testing.assert_allclose(wanted[block], running, atol=1e-6)
            assert wrong[block] != np.all((-below <= error) & (error <= above))
            running = left + kept * error
        np.testing.assert_allclose(wanted[-1], running, atol=1e-6)
        assert wrong[50] and 20 < wrong.sum() < blocks - 20


def counting(network):
    """Unit 0 of each direction adds 1 for the first character of the alphabet, and takes 1 for the second."""
    params = weights_for(network, forget_bias=0)
    params["embedding"][:, 0] = 0
    params["embedding"][1:3, 0] = 1, -1
    for side in ("forward", "backward"):
        params[f"stack.{side}.0.hidden_weights"][:, ::HIDDEN] = params[f"stack.{side}.0.input_weights"][:, ::HIDDEN] = 0
        params[f"stack.{side}.0.input_weights"][0, 2 * HIDDEN] = 30
        params[f"stack.{side}.0.bias"][::HIDDEN] = 30, 30, 0, 30
    return params


@pytest.mark.parametrize("kernel", ["auto", "portable"])
def test_a_saturated_count_is_corrected_without_running_again_and_shows_when_it_returns(patient, kernel):
    engine, network = engine_for(kernel=kernel)
    error, repairs = compared(engine, counting(network), corpus_of("a" * 4000))
    assert error < 5e-5 and repairs.rounds < 12  # running again would take a round for each of a page's 48 blocks
    assert compared(engine, counting(network), corpus_of("a" * 1500 + "b" * 2000 + "a" * 700))[0] < 5e-5


def test_an_accelerators_form_of_the_check_corrects_a_saturated_count_too(patient):
    with running_on(made_up_tpu()):
        engine, network = engine_for.__wrapped__()
        error, repairs = compared(engine, counting(network), corpus_of("a" * 1500 + "b" * 2000 + "a" * 700))
    assert error < 5e-5 and repairs.settled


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
def test_a_million_positions_take_like_work_and_memory_as_one_record_or_five_thousand(model, monkeypatch):
    work, run = [], Engine.run

    def measured(self, params, corpus, plan, skip):
        (group,) = run(self, params, corpus, plan)
        work.append((plan.bytes, corpus.positions + group.repairs.positions, group.repairs.settled))
        yield group

    monkeypatch.setattr(Engine, "run", measured)
    record = Document(toy_text(199) + " ", [])
    for documents in ([Document(record.content * 5000, [])], [record] * 5000):
        assert model.evaluate(documents)["positions"] == 1_000_000
    assert work[1][0] <= work[0][0] < GIB / 2
    assert work[1][1:] == pytest.approx(work[0][1:], rel=0.1) and work[0][2]
