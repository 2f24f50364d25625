import jax
import numpy as np
import pytest

from longrnn import Document, LongRNNError, Span
from longrnn.data import Lanes, order
from longrnn.data.packing import Shape, TimeModel, choose_shapes, pack
from tests.support import toy_documents

DOCUMENTS = [*toy_documents(40), Document("", []), *toy_documents(2, 1, (150, 200))]
LENGTHS = np.array([len(document.content) for document in DOCUMENTS])
OWNER = np.repeat(np.arange(len(DOCUMENTS)), LENGTHS)


def epoch(lanes, number):
    return [lanes.batch(step) for step in range(3 * lanes.steps_per_epoch + 50) if lanes.epoch(step) == number]


@pytest.mark.parametrize("round_size", [order.PIECES_IN_A_ROUND, 7])
@pytest.mark.parametrize(
    "settings",
    [
        {"bptt": 16, "piece_length": 100},
        {"bptt": 7, "piece_length": 7},
        {"bptt": 5000},
        {"bptt": "full"},
        {"batch_tokens": 300},
    ],
)
def test_every_position_comes_once_an_epoch_and_flags_mark_every_break(settings, round_size, monkeypatch):
    monkeypatch.setattr(order, "PIECES_IN_A_ROUND", round_size)
    lanes = Lanes(DOCUMENTS, batch_size=3, **settings)
    for number in (0, 1):
        batches = epoch(lanes, number)
        positions = np.concatenate([batch.positions() for batch in batches])
        window = [batch.read() for batch in batches]
        starts, ends, weights = (
            np.concatenate([getattr(w, name) for w in window]) for name in ("starts", "ends", "weights")
        )
        assert sorted(positions[positions >= 0]) == list(range(LENGTHS.sum()))
        assert [batch.count for batch in batches] == [w.weights.sum() for w in window]
        assert (weights == (positions >= 0)).all()
        assert (starts[1:] == ends[:-1]).all() and starts[0].all() and ends[-1].all()
        continues = (np.diff(positions, axis=0) == 1) & (np.diff(OWNER[positions], axis=0) == 0)
        assert (continues | starts[1:]).all()
        if "piece_length" in settings:
            assert max(np.diff(np.flatnonzero(starts.T))) == settings["piece_length"]
        elif settings.get("bptt") != 5000:
            assert (starts & (positions >= 0)).sum() == np.count_nonzero(LENGTHS)  # no document is cut


def test_token_batches_stay_within_the_limit_unless_one_document_exceeds_it():
    batches = epoch(Lanes(DOCUMENTS, batch_tokens=300), 0)
    assert all(batch.count <= 300 or len(batch.tile.lengths) == 1 for batch in batches)
    assert all(a.count + b.count > 300 for a, b in zip(batches, batches[1:], strict=False))  # noqa: RUF007


def test_a_batch_depends_on_seed_and_step_alone():
    first, second, other = (Lanes(DOCUMENTS, batch_size=3, bptt=16, seed=seed) for seed in (1, 1, 2))
    forwards = [first.batch(step).read() for step in range(200)]
    for step in (199, 0, 77):
        np.testing.assert_equal(second.batch(step).read(), forwards[step])
    assert (other.batch(0).read().inputs != forwards[0].inputs).any()
    assert (first.batch(first.steps_per_epoch).positions() != first.batch(0).positions()).any()


def test_windows_and_lane_groups_are_slices_of_the_batch():
    batch = Lanes(DOCUMENTS, batch_size=5, bptt=23, ngrams=2).batch(2)
    groups = [jax.tree.map(lambda *parts: np.concatenate(parts), *group.windows(7)) for group in batch.split(2)]
    np.testing.assert_equal(jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), *groups), batch.read())


def test_ids_and_targets_are_the_documents_own():
    lanes = Lanes(
        [Document("abab" * 500 + "b", [Span(0, 2, "X"), Span(2, 5, "X"), Span(5, 6, "Y")])], batch_size=1, bptt="full"
    )
    window = lanes.batch(0).read()
    assert [lanes.classes[t] for t in window.targets[:7, 0]] == ["B-X", "E-X", "B-X", "I-X", "E-X", "S-Y", "O"]
    assert [lanes.alphabet[i] for i in window.inputs[:4, 0, 0]] == list("abab")


def test_training_meets_the_unknown_id_even_when_no_character_is_rare():
    lanes = Lanes([Document("ACGT" * 20_000, [Span(0, 3, "CDS")])], batch_size=1, bptt="full")
    assert 0.0002 < (lanes.batch(0).read().inputs == 0).mean() < 0.001


def test_impossible_settings_are_refused():
    with pytest.raises(LongRNNError, match=r"^bptt is 0"):
        Lanes(DOCUMENTS, bptt=0)


def test_documents_of_very_different_lengths_pack_whole_with_little_padding():
    lengths = np.random.default_rng(0).lognormal(4, 1.2, 3000).astype(np.int64)
    starts = np.cumsum(lengths) - lengths
    time_model = TimeModel(1.4, 100, 2)
    shapes = choose_shapes([lengths], [Shape(1 << a, 1 << b) for a in range(6) for b in range(4, 11)], time_model)
    layouts = pack(starts, lengths, shapes, time_model)
    placed = sorted(run for _, layout in layouts for run in zip(layout.sources, layout.lengths, strict=True))
    assert placed == [run for run in zip(starts, lengths, strict=True) if run[1]]
    assert all((layout.begins % layout.length + layout.lengths <= layout.length).all() for _, layout in layouts)
    assert len(shapes) <= 3
    assert sum(layout.lanes * layout.length for _, layout in layouts) < 1.05 * lengths.sum()


def test_numbers_are_served_as_targets_and_other_data_gets_the_same_scale():
    lanes = Lanes(Document([1.0, 3, 1, 3], target=[-2.5, np.nan, 0, 7]), batch_size=1, bptt=5, regression=True)
    window = lanes.batch(0).read()
    assert (window.targets[:, 0, 0].tolist(), window.weights[:, 0].tolist()) == ([-2.5, 0, 0, 7, 0], [1, 0, 1, 1, 0])
    assert (window.inputs[:4, 0, 0].tolist(), lanes.batch(0).count) == ([-1, 1, -1, 1], 3)
    other = lanes.encode([Document([5.0]), Document([2.0, 0])], labelled=False).read()
    assert (other.inputs.ravel().tolist(), other.starts.ravel().tolist()) == ([3, 0, -2], [True, True, False])
    with pytest.raises(LongRNNError, match=r"shape \(1, 1\). It must be \(2, 1\)"):
        lanes.encode(Document([1.0, 2], target=[1.0]))


def test_by_default_lanes_keep_a_level_that_marks_a_label():
    on = np.arange(4000) // 500 % 2
    recording = Document(on + 0.01 * np.random.default_rng(0).standard_normal(4000), target=on.tolist())

    def inputs(**settings):
        return Lanes(recording, batch_size=4, bptt=1000, **settings).batch(0).read().inputs

    plain = inputs(jitter=0)
    assert np.abs(inputs() - plain).max() < 0.05 < 0.5 < np.abs(inputs(jitter=1) - plain).max()
