import dataclasses
from unittest import mock

import jax
import numpy as np
import pytest

from longrnn.config import Optimiser
from longrnn.data.packing import Shape
from longrnn.runtime.budget import program_bytes, tree_bytes
from longrnn.runtime.sharding import Devices
from longrnn.training.look_ahead import LookAhead
from longrnn.training.optimiser import Updater
from longrnn.training.updates import UpdateShape
from tests.stacks import relative_error
from tests.support import toy_documents
from tests.training.tasks import gradients, make_task


@pytest.mark.parametrize("settings", [{"layers": 2, "ngrams": 2, "lookahead": 2}, {"bidirectional": False}])
def test_windows_lane_groups_and_remat_give_the_same_truncated_update(settings):
    task = make_task(dropout=0.3, **settings)
    whole = gradients(task, UpdateShape([Shape(4, 16)], False), 5)
    for split in (UpdateShape([Shape(3, 16)], True), UpdateShape([Shape(4, 6)], False)):
        assert relative_error(gradients(task, split, 5), whole) < 1e-5


@pytest.mark.slow
def test_any_packing_of_whole_documents_gives_the_gradient_of_one_pass():
    task = make_task(dropout=0.3, bptt="full", batch_tokens=700)
    params, window = task.network.initial(0), task.lanes.batch(0).read()
    loss = jax.value_and_grad(lambda params: task.network.loss(params, task.network.blank_seam(4), window)[0])
    expected = jax.jit(loss)(params), window.weights.sum()
    for split in (UpdateShape([Shape(1, 1024)], True), UpdateShape([Shape(2, 48), Shape(3, 16)], False)):
        assert relative_error(gradients(task, split, 1)[0], expected) < 1e-5


@pytest.mark.parametrize("layers", [1, 2])
def test_truncated_updates_see_the_context_on_both_sides(layers):
    """With the weights held still and a look-ahead to the end, each update's loss is that of one whole pass."""
    documents = toy_documents(4, 1, (25, 30))
    task = make_task(documents, dropout=0, layers=layers, lookahead=20, piece_length=200)
    task.data.noise[:] = 0
    count, network = task.lanes.steps_per_epoch, task.network
    whole = dataclasses.replace(task.lanes.batch(0), stop=16 * count).read()
    rows = np.asarray(network.outputs(network.run(network.initial(0), network.blank_seam(4), whole).scores))
    expected = (
        -(np.take_along_axis(rows, whole.targets[..., None], 2)[..., 0] * whole.weights).reshape(count, -1).sum(1)
    )

    def losses(task):
        return [loss for (loss, _), _ in gradients(task, UpdateShape([Shape(4, 16)], False), count)]

    np.testing.assert_allclose(losses(task), expected, rtol=2e-6)
    blind = make_task(documents, dropout=0, layers=layers, lookahead=0, piece_length=200)
    blind.data.noise[:] = 0
    assert np.abs(np.array(losses(blind)) / expected - 1).max() > 1e-3


@pytest.mark.parametrize(("shape", "abreast"), [(Shape(2, 8), 1), (Shape(2, 8), 2), (Shape(1, 5), None)])
def test_each_pass_of_a_look_ahead_reads_one_bptt_beyond_its_edges(shape, abreast):
    task = make_task(layers=2, bptt=8, batch_size=2, lookahead=11)
    network, params = task.network, task.network.initial(0)
    batch = dataclasses.replace(task.lanes.batch(0), noise=None)
    run = jax.jit(lambda seam, window: network.run(params, seam, window).leaving)

    def entering(start, edge, stop):
        left, right = (dataclasses.replace(batch, start=a, stop=b).read() for a, b in ((start, edge), (edge, stop)))
        blank = network.blank_seam(2)
        return run(blank._replace(forward=run(blank, left).forward), right).backward

    with mock.patch.object(LookAhead, "of", lambda _, __, shape, passes, remat: LookAhead(2, passes, abreast)):
        steps = task.make_steps(UpdateShape([shape], False))
    steps.look_ahead(params, 0)
    found = steps.state()["ahead"]
    assert relative_error([found[3], found[9]], [entering(0, 32, 72), entering(64, 80, 96)]) < 1e-5


def test_one_call_takes_the_same_update_as_several():
    task = make_task(dropout=0.3, weight_dropout=0.3, lookahead=3)
    updater = Updater(task.config.optimiser, task.place.devices)

    def trained(fusing):
        bursts = task.make_bursts(UpdateShape([Shape(4, 16)], False), updater, fusing=fusing)
        weights = updater.initial(task.network.initial(0))
        bursts.begin(range(7))
        for step in range(7):
            weights = bursts.take(weights, step, lambda work: work())
        return type(bursts), (weights, np.array(bursts.metrics()), bursts.steps.state())

    (fused, found), (staged, expected) = trained(True), trained(False)
    assert fused is not staged and relative_error(found, expected) < 1e-5


@pytest.mark.parametrize("bidirectional", [False, True])
def test_with_remat_the_logits_never_exist_for_a_whole_window(bidirectional):
    task = make_task(bptt=1024, bidirectional=bidirectional, lookahead=0)
    task.network = type(task.network)(task.config.model, task.network.sizes._replace(classes=2000))
    without, with_remat = (
        program_bytes(task.make_steps(UpdateShape([Shape(4, 1024)], on)).lower()) for on in (False, True)
    )
    logits = 4 * 1024 * 2000 * 4
    assert without > logits > 5 * with_remat


def test_an_update_takes_about_one_more_copy_of_the_weights():
    shapes = {f"w{n}": jax.ShapeDtypeStruct((256, 256), np.float32) for n in range(8)}
    assert program_bytes([Updater(Optimiser(), Devices()).lower(shapes)]) < 1.3 * tree_bytes(shapes)
