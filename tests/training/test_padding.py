"""A batch that is larger than the data does no work on its padding, and gives the same updates."""

import json

import numpy as np
import pytest

from longrnn.config import Batches
from longrnn.data import Lanes, order
from longrnn.data.packing import Shape
from longrnn.system.column import DerivedColumn
from longrnn.system.units import GIB, MIB
from longrnn.training import update_shapes
from longrnn.training.updates import UpdateShape
from tests.stacks import relative_error
from tests.support import toy_documents, weights
from tests.training.runs import final_state, train
from tests.training.tasks import gradients, make_task

DOCUMENTS = toy_documents(3)
POSITIONS = sum(len(document.content) for document in DOCUMENTS)


@pytest.mark.parametrize("round_size", [order.PIECES_IN_A_ROUND, 2])
@pytest.mark.parametrize(("batch_size", "bptt"), [(3, 5), (9, 7), (9, 16), (40, 16), (4, POSITIONS), (4, 5000)])
def test_every_position_lies_within_what_is_filled(monkeypatch, round_size, batch_size, bptt):
    monkeypatch.setattr(order, "PIECES_IN_A_ROUND", round_size)
    lanes = Lanes(DOCUMENTS, batch_size=batch_size, bptt=bptt)
    offsets = DerivedColumn.of(np.cumsum([0, *(len(document.content) for document in DOCUMENTS)]))
    bound = order.Order(offsets, Batches(batch_size=batch_size, bptt=bptt), 0).filled()
    rows, columns = np.nonzero(np.any([lanes.batch(step).positions() >= 0 for step in range(30)], axis=0))
    reached = Shape(columns.max() + 1, rows.max() + 1)
    assert reached.lanes <= bound.lanes <= batch_size and reached.window <= bound.window <= min(bptt, POSITIONS)
    assert reached == bound or round_size == 2


@pytest.mark.parametrize(
    ("settings", "window"),
    [
        ({"bptt": 400}, None),
        pytest.param({"bptt": 600, "crf": True, "stride": 3, "bidirectional": False}, 39, marks=pytest.mark.slow),
        pytest.param({"batch_size": POSITIONS // 16 - 1, "lookahead": 2}, None, marks=pytest.mark.slow),
    ],
)
def test_leaving_out_the_padding_gives_the_same_updates(settings, window):
    task = make_task(DOCUMENTS, dropout=0.3, window=window, **settings)
    batches, split = task.config.batches, task.splits().fastest(GIB)
    whole = Shape(batches.batch_size, batches.bptt // task.config.model.stride)
    assert np.prod(split.extent) < 0.75 * np.prod(whole)
    assert relative_error(gradients(task, split, 3), gradients(task, UpdateShape([whole], False), 3)) < 1e-5


def test_no_memory_is_planned_for_padding():
    splits = make_task(DOCUMENTS, bptt=100_000, batch_size=4096).splits()
    split = splits.fastest(GIB)
    assert (split.shapes, split.remat) == ([Shape(1, POSITIONS)], False)
    assert splits.estimate(split) + splits.carry_bytes(split) < 4 * MIB


@pytest.mark.slow
def test_a_run_keeps_or_leaves_out_its_padding_as_it_began_and_resumes_to_the_same_bits(tmp_path, monkeypatch, caplog):
    def run(name, steps=40):
        return train(tmp_path / name, DOCUMENTS, batch_size=16, steps=steps, valid_fraction=0)

    with monkeypatch.context() as patch:
        patch.setattr(update_shapes, "_NEARLY_FULL", 0)
        run("padded")
        run("stored", 17)
    run("resumed", 17)
    assert final_state(run("stored")) == final_state(tmp_path / "padded")
    assert final_state(run("resumed")) == final_state(run("unbroken"))
    assert "only to rounding" not in caplog.text
    lanes = [json.loads((tmp_path / name / "plan.json").read_text())["lanes"] for name in ("stored", "resumed")]
    assert lanes == [16, -(-POSITIONS // 16)]
    for name, expected in weights(tmp_path / "padded").items():
        np.testing.assert_allclose(weights(tmp_path / "unbroken")[name], expected, atol=1e-4)
