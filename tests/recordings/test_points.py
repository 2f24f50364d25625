"""Point events are learned with a tolerance, decoded by their peaks, and scored within that tolerance."""

import json

import numpy as np
import pytest

import longrnn
from longrnn import Document
from longrnn.config import Reading
from longrnn.data.labels.tracks import Tracks
from longrnn.data.read import read_labelled
from longrnn.recordings.points import Points, point_events

SETTINGS = {"hidden_size": 12, "batch_size": 8, "bptt": 64, "lr": 0.03, "steps": 200, "quiet": True}


def beats(count, seed):
    """Peaks of two signs, whose marks miss them by up to 2 rows."""
    rng = np.random.default_rng(seed)
    peaks = 50 + np.cumsum(rng.integers(60, 100, count))
    signs = rng.choice([1, -1], count, p=[0.7, 0.3])
    rows = np.arange(peaks[-1] + 50)
    values = rng.normal(0, 0.05, len(rows)) + np.exp(-(((rows[:, None] - peaks) / 3) ** 2)) @ signs
    target = np.full(len(rows), "none", object)
    target[peaks + rng.integers(-2, 3, count)] = np.where(signs > 0, "N", "V")
    return Document(values, target=list(target)), peaks


@pytest.fixture(scope="module")
def finder(tmp_path_factory):
    return longrnn.train(beats(300, 0)[0], tmp_path_factory.mktemp("beats") / "run", **SETTINGS)


def test_each_beat_is_found_once_near_its_peak(finder):
    document, peaks = beats(100, 1)
    found = [span for span in finder.tag(document.content) if span.label != "none"]
    assert {span.end - span.start for span in found} == {1}
    assert len(found) == len(peaks) and np.abs([span.start for span in found] - peaks).max() <= 3
    scores = finder.evaluate(document)
    assert scores["tolerance"] == 8 and scores["event_f1"] > 0.95
    assert finder.evaluate(document, tolerance=0)["event_f1"] < 0.5


def test_the_command_reads_what_it_writes(finder, cli, tmp_path):
    np.save(tmp_path / "a.npy", beats(20, 2)[0].content)
    assert cli("tag", finder.path, tmp_path / "a.npy", "--out", tmp_path / "a.csv").status == 0
    scores = json.loads(cli("eval", finder.path, tmp_path / "a.csv", "--json").out)
    assert scores["f1"] == 1 and scores["labels"]["N"]["gold_spans"] + scores["labels"]["V"]["gold_spans"] == 20


def test_the_rows_near_an_event_have_its_classes_wherever_a_chunk_ends():
    target = list("....a.....ab...a..a....")
    raw = read_labelled(Document(np.zeros(len(target)), target=target), Reading())
    tracks = Tracks.of(Points((".", "a", "b"), reach=2))
    whole = tracks.targets_of(raw, 0, len(target))[:, 0]
    assert "".join(".<a><b>"[each] for each in whole) == "..<<a>>.<<ab>><a><a>>.."
    one_by_one = [tracks.targets_of(raw, at, at + 1)[0, 0] for at in range(len(target))]
    assert one_by_one == whole.tolist()


@pytest.mark.parametrize(("pattern", "tolerance"), [("a" + "." * 39, 5), ("aa" + "." * 38, None), ("a...", 0)])
def test_only_single_rows_far_apart_are_point_events(pattern, tolerance):
    raw = read_labelled(Document(np.zeros(20 * len(pattern)), target=list(pattern * 20)), Reading())
    events = point_events(raw)
    assert (events and events.usual_tolerance(100)) == tolerance


def test_a_run_cannot_resume_with_other_classes(finder):
    with pytest.raises(longrnn.LongRNNError, match="point_tolerance was 8 and is now 0"):
        longrnn.train(beats(300, 0)[0], finder.path.parent, **SETTINGS, point_tolerance=0)
