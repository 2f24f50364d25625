"""How numbers become a network's inputs: glitches, gaps, rates and drift."""

import numpy as np
import pytest

from longrnn import Document, LongRNNError
from longrnn.config import Config, Reading
from longrnn.data.encoders import fit_encoder
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.read import read_inputs, read_labelled
from longrnn.recordings.encoder import Scaler


def raw_of(*arrays, **reading):
    return read_inputs([Document(array, id=f"r{n}") for n, array in enumerate(arrays)], Reading.of(**reading))


def fitted(raw):
    return fit_encoder(raw, Config(), None)[0]


def encoded(scaler, raw):
    return np.concatenate(list(scaler.encode(raw)))


def test_a_glitch_leaves_the_other_inputs_as_they_were_and_is_named(caplog):
    clean = np.random.default_rng(0).normal([20, 500], [1, 80], (20_000, 2))
    dirty = clean.copy()
    dirty[12_345, 1] = 999_999
    expected, found = (encoded(fitted(raw), raw) for raw in (raw_of(clean), raw_of(dirty[:100], dirty[100:])))
    np.testing.assert_allclose(np.delete(found, 12_345, 0), np.delete(expected, 12_345, 0), atol=0.05)
    assert 10 < found[12_345, 1] < 20
    assert caplog.text.count("clipped") == 1 and ": 1. The first is 999999, in '1' at row 12,245 of 'r1'" in caplog.text


def with_events(heights, length=4, size=30_000):
    """Noise, in which each label has five events of its height."""
    labels = np.full(size, "quiet", object)
    for start, label in zip(range(200, size, 500), list(heights) * 5, strict=False):
        labels[start : start + length] = label
    values = np.random.default_rng(0).normal([heights.get(label, 0) for label in labels])
    return values, labels


def labelled(values, labels):
    return read_labelled(Document(values, target=labels), Reading())


@pytest.mark.parametrize(("heights", "length"), [({"knock": 30, "crash": 90}, 4), ({"dip": -500, "fall": -2000}, 1)])
def test_what_is_usual_under_a_rare_label_is_kept_and_glitches_are_still_clipped(heights, length):
    values, labels = with_events(heights, length)
    clean = fitted(labelled(values, labels))
    np.testing.assert_allclose(encoded(clean, raw_of(values))[:, 0], (values - values.mean()) / values.std(), atol=1e-9)
    values[[200, 9000]] = 1e9  # in an event, and outside any
    values[20_000:20_400] = np.nan
    values[25_000:25_200] = -1e9
    dirty = fitted(labelled(values, labels))
    assert np.abs(dirty.limits).max() < 2 * np.abs(clean.limits).max()


def test_fine_tuning_makes_room_for_new_events_and_a_flag_turns_clipping_off():
    base = fitted(labelled(*with_events({})))
    values, labels = with_events({"crash": 90})
    tuned, _ = fit_encoder(labelled(values, labels), Config(), base)
    assert (tuned.scale, tuned.mean) == (base.scale, base.mean) and base.limits[1] < 30 < values.max() < tuned.limits[1]
    unclipped, _ = fit_encoder(raw_of(values), Config.of({"clip": False}), None)
    assert encoded(unclipped, raw_of(values)).max() == pytest.approx((values.max() - values.mean()) / values.std())


def test_a_rare_marker_is_no_glitch(caplog):
    marker = np.zeros(5000)
    marker[::1000] = 1
    scaler = fitted(raw := raw_of(marker))
    inputs = encoded(scaler, raw)
    np.testing.assert_allclose(inputs[:, 0], (marker - marker.mean()) / marker.std())
    assert not caplog.text and not scaler.count_unknown(inputs)


@pytest.mark.parametrize("chunk", [3, 7, 1000])
def test_a_gap_has_a_flag_and_the_value_before_it_in_its_own_document(monkeypatch, chunk):
    monkeypatch.setattr(RawCorpus, "chunk", chunk)
    rng = np.random.default_rng(0)
    documents = [rng.uniform(size=(length, 3)) for length in (40, 1, 25)]
    for values in documents:
        values[:, 1:][rng.uniform(size=(len(values), 2)) < 0.6] = np.nan
    scaler = fitted(raw := raw_of(*documents))
    whole = np.concatenate(documents)
    expected = []
    for values in documents:
        last = np.zeros(3)
        for row in (values - np.nanmean(whole, 0)) / np.nanstd(whole, 0):
            last = np.where(np.isnan(row), last, row)
            expected.append([*last, *np.isnan(row[1:])])
    np.testing.assert_allclose(encoded(scaler, raw), expected, atol=1e-12)
    np.testing.assert_equal(encoded(Scaler.restore(*scaler.describe()), raw), encoded(scaler, raw))


def test_gaps_that_training_never_had_are_named_and_a_feature_may_be_all_gaps(caplog):
    scaler = fitted(raw_of(np.array([[0.0, np.nan], [2, np.nan]])))
    assert encoded(scaler, raw_of(np.array([[2, 5], [np.nan, np.nan]]))).tolist() == [[1, 0, 0], [1, 0, 1]]
    assert "had none in training" in caplog.text and "in '0' at row 1 of 'r0'" in caplog.text


def test_another_sampling_rate_is_refused():
    values = np.arange(9.0)
    scaler = fitted(raw_of(values, sample_rate=500))
    assert len(encoded(scaler, raw_of(values, sample_rate=501))) == len(encoded(scaler, raw_of(values))) == 9
    with pytest.raises(LongRNNError, match="4000 rows a second, and the training data had 500"):
        encoded(scaler, raw_of(values, sample_rate=4000))


def test_the_jitter_follows_a_drift_and_not_a_level_that_the_label_explains():
    rng = np.random.default_rng(0)
    labels = np.arange(40_000) // 2000 % 2
    values = np.c_[np.linspace(0, 1, len(labels)), labels + 0.1 * rng.normal(size=len(labels)), rng.normal(size=40_000)]
    raw = read_labelled(Document(values, target=labels), Reading())
    drifting, posture, noise = fit_encoder(raw, Config.of({"jitter": "drift"}), None)[1]
    assert drifting == pytest.approx(np.sqrt(3), rel=0.05)
    assert posture < 0.05 and noise < 0.15
