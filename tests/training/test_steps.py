import dataclasses
from unittest import mock

import jax
import numpy as np
import pytest

from longrnn.config import Optimiser
from longrnn.data.packing import Shape
from longrnn.runtime.budget import program_bytes, tree_bytes
from longrnn.runtime.sharding import Devices
from longrnn.training.bursts import bursts_of
from longrnn.training.look_ahead import LookAhead
from longrnn.training.optimiser import Updater
from longrnn.training.updates import UpdateShape, totals_shapes
from tests.stacks import relative_error
from tests.support import toy_documents
from tests.training.tasks import gradients, host_batch, make_task


@pytest.mark.parametrize(
    ("settings", "shape"),
    [({"lookahead": 3}, Shape(4, 8)), ({"bidirectional": False, "ngrams": 2}, Shape(3, 6))],
)
def test_windows_lane_groups_and_remat_give_the_same_truncated_update(settings, shape):
    task = make_task(dropout=0.3, **settings)
    whole = gradients(task, UpdateShape([Shape(4, 16)], False), 5)
    assert relative_error(gradients(task, UpdateShape([shape], shape.lanes == 3), 5), whole) < 1e-5


@pytest.mark.slow
def test_any_packing_of_whole_documents_gives_the_gradient_of_one_pass():
    task = make_task(dropout=0.3, bptt="full", batch_tokens=700)
    params, window = task.network.initial(0), host_batch(task, 0).read()
    loss = jax.value_and_grad(lambda params: task.network.loss(params, task.network.blank_seam(4), window)[0])
    expected = jax.jit(loss)(params), window.weights.sum()
    assert relative_error(gradients(task, UpdateShape([Shape(2, 48), Shape(3, 16)], False), 1)[0], expected) < 1e-5


def test_truncated_updates_see_the_context_on_both_sides():
    """With the weights held still and a look-ahead to the end, each update's loss is that of one whole pass."""
    documents = toy_documents(4, 1, (25, 30))
    task = make_task(documents, dropout=0, layers=2, lookahead=20, piece_length=200)
    task.data.noise[:] = 0
    count, network = task.lanes.steps_per_epoch, task.network
    whole = dataclasses.replace(host_batch(task, 0), stop=16 * count).read()
    run = jax.jit(lambda params: network.outputs(network.run(params, network.blank_seam(4), whole).scores))
    rows = np.asarray(run(network.initial(0)))
    expected = (
        -(np.take_along_axis(rows, whole.targets[..., None], 2)[..., 0] * whole.weights).reshape(count, -1).sum(1)
    )

    losses = [loss for (loss, _), _ in gradients(task, UpdateShape([Shape(4, 16)], False), count)]
    np.testing.assert_allclose(losses, expected, rtol=2e-6)
    first = jax.tree.map(lambda array: array[:16], whole)
    alone, _ = jax.jit(network.loss)(network.initial(0), network.blank_seam(4), first)
    assert abs(alone / expected[0] - 1) > 1e-4  # so the context matters


@pytest.mark.parametrize(("shape", "abreast"), [(Shape(2, 8), 1), (Shape(2, 8), 2), (Shape(1, 5), None)])
def test_each_pass_of_a_look_ahead_reads_one_bptt_beyond_its_edges(shape, abreast):
    task = make_task(layers=2, bptt=8, batch_size=2, lookahead=11)
    network, params = task.network, task.network.initial(0)
    batch = dataclasses.replace(host_batch(task, 0), noise=None)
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

    def trained(fusing):
        bursts = bursts_of(task, UpdateShape([Shape(4, 16)], False), fusing=fusing)
        weights = task.updater.initial(task.network.initial(0))
        for steps in bursts.begin(0, 7):
            weights = bursts.take(weights, steps, lambda work: work())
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
    update = Updater(Optimiser(), Devices(), shapes).lower(totals_shapes(shapes))
    assert program_bytes([update]) < 1.3 * tree_bytes(shapes)
