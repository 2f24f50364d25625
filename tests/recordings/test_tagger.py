"""A tagger of recordings: its defaults, decoding, scores, outputs and plots."""

import csv
import itertools
import json

import numpy as np
import pytest

import longrnn
from longrnn import Document, LongRNNError
from longrnn.config import Config, Reading
from longrnn.data.dataset import Dataset
from longrnn.data.labels.rows import Rows
from longrnn.data.labels.tracks import Tracks
from longrnn.data.raw.spans import SPAN
from longrnn.data.read import read_labelled
from longrnn.recordings.pictures import plots
from longrnn.system.column import Column
from longrnn.tasks.defaults import resolve
from longrnn.tasks.tag.events import KINDS, EventMatcher
from longrnn.tasks.tag.scores import kappa
from longrnn.tasks.tag.span_search import SpanSearch
from tests.recordings.support import labels_of, recording, write_table, write_wav
from tests.searches import searched

SMALL = {"hidden_size": 8, "batch_size": 8, "quiet": True}
HOSTILE = "<b>=night"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two sound files, a table of their intervals, and a run that has learned the first."""
    folder = tmp_path_factory.mktemp("recordings")
    rows = []
    for seed, (name, seconds) in enumerate({"a": 400, HOSTILE: 120}.items()):
        values, intervals = recording(seconds, seed)
        write_wav(folder / f"{name}.wav", values)
        rows += [(name, *interval) for interval in intervals]
    write_table(
        folder / "labels.csv", dict(zip(("document", "start", "end", "label"), zip(*rows, strict=True), strict=True))
    )
    settings = {"labels": folder / "labels.csv", "tolerance": 10, "metric": "event_f1", "steps": 100}
    longrnn.train(folder / "a.wav", folder / "run", valid=folder / f"{HOSTILE}.wav", **settings, **SMALL)
    return folder


def test_events_are_found_whole_and_scored(folder, cli):
    arguments = ("eval", folder / "run", folder / f"{HOSTILE}.wav", "--labels", folder / "labels.csv")
    scores = json.loads(cli(*arguments, "--tolerance", 10, "--json").out)
    assert scores["event_f1"] > 0.95 and scores["kappa"] > 0.9 and scores["f1"] < scores["event_f1"]
    assert scores["labels"]["up"]["gold_spans"] == 30
    assert scores["event_f1"] == longrnn.load(folder / "run").scores["event_f1"]
    shown = cli(*arguments, "--tolerance", 10).out
    assert "events within 10" in shown and "Kappa" in shown and "exact spans" not in shown


def test_the_intervals_that_tag_writes_read_back_as_labels(folder, cli, tmp_path):
    sound = folder / f"{HOSTILE}.wav"
    assert cli("tag", folder / "run", sound, "--out", tmp_path / "found.txt").status == 0
    first = next(csv.DictReader((tmp_path / "found.txt").read_text().splitlines()))
    assert first["document"] == HOSTILE and float(first["end_seconds"]) == int(first["end"]) / 100
    scores = longrnn.load(folder / "run").evaluate(sound, labels=tmp_path / "found.txt")
    assert scores["accuracy"] == scores["f1"] == 1


def test_the_page_and_the_report_plot_a_recording_under_its_name(folder, cli):
    page = cli("tag", folder / "run", folder / f"{HOSTILE}.wav", "--labels", folder / "labels.csv", "--to", "html").out
    report = (folder / "run" / "report.html").read_text()
    for html in (page, report):
        assert "&lt;b&gt;=night" in html and HOSTILE not in html
        assert html.count(">gold</text>") == html.count(">model</text>") == html.count('class="plot"') > 1
    assert "Where they differ most" in page and "Exact spans" not in report
    unlabelled = cli("tag", folder / "run", folder / "a.wav", "--to", "html")
    assert ">gold<" not in unlabelled.out and "A close-up" in unlabelled.out and "Warning" not in unlabelled.err


def test_a_file_of_another_rate_is_refused(folder, tmp_path):
    with pytest.raises(LongRNNError, match="200 rows a second, and the training data had 100"):
        longrnn.load(folder / "run").tag_files(write_wav(tmp_path / "b.wav", recording(2)[0], 200), tmp_path / "b.csv")


def test_one_nameless_file_of_intervals_cannot_label_validation_too(folder, tmp_path):
    (labels := tmp_path / "labels.txt").write_text("1\t2\tup\n")
    with pytest.raises(LongRNNError, match="names no recording"):
        longrnn.plan(folder / "a.wav", valid=folder / f"{HOSTILE}.wav", labels=labels)


@pytest.mark.parametrize("crf", [False, True])
@pytest.mark.slow
def test_several_columns_of_labels_with_gaps_train_tag_and_score(tmp_path, crf):
    values, intervals = recording(60)
    labels = labels_of(intervals, len(values))
    values[np.random.default_rng(0).uniform(size=values.shape) < 0.02] = np.nan
    moving = np.where(labels == "none", "no", "yes").astype(object)
    moving[:500] = ""
    table = write_table(tmp_path / "a.csv", {"x": values[:, 0], "y": values[:, 1], "way": labels, "moving": moving})
    settings = {"label_columns": ["way", "moving"], "crf": crf, "stride": 4, "bptt": 64, "steps": 120}
    model = longrnn.train(table, tmp_path / "run", **settings, **SMALL)
    assert model.labels == ["moving=no", "moving=yes", "way=down", "way=none", "way=up"]
    model.tag_files(table, out := tmp_path / "out.csv")
    rows = list(csv.DictReader(out.read_text().splitlines()))
    assert list(rows[0]) == ["x", "y", "way", "way_score", "moving", "moving_score"]
    assert [row["x"] == "" for row in rows] == np.isnan(values[:, 0]).tolist()
    right = [
        row[name] == label
        for name, gold in (("way", labels), ("moving", moving))
        for row, label in zip(rows, gold, strict=True)
        if label
    ]
    assert model.evaluate(table)["accuracy"] == pytest.approx(np.mean(right)) and np.mean(right) > 0.9
    assert model.evaluate(out)["kappa"] == 1
    model.tag_files(table, tmp_path / "intervals.csv", to="intervals")
    assert model.evaluate(table, labels=tmp_path / "intervals.csv")["accuracy"] == 1


@pytest.mark.parametrize(
    ("faster", "given", "stride", "bptt"),
    [(1, {}, 6, 768), (8, {}, 48, 6144), (8, {"bptt": 128}, 4, 128), (8, {"bidirectional": False}, 1, 128)],
)
def test_the_stride_follows_the_runs_and_not_the_rate(faster, given, stride, bptt):
    values, intervals = recording(600)
    document = Document(values.repeat(faster, 0), target=labels_of(intervals, len(values)).repeat(faster))
    config = resolve(given, None, read_labelled(document, Reading()))
    assert (config.model.stride, config.batches.bptt) == (stride, bptt)


def test_measurements_are_refused_as_a_taggers_labels():
    values = np.random.default_rng(0).normal(size=300)
    with pytest.raises(LongRNNError, match=r"300 labels are fractions.*regress"):
        longrnn.plan(Document(values, target=values), task="tag")


@pytest.mark.parametrize("seed", range(5))
def test_decoding_finds_the_best_path_with_a_cost_for_each_run(seed):
    scheme = Tracks.of(Rows(("a", "b", "c"), run_cost=0.7))
    rows = np.log(np.random.default_rng(seed).dirichlet([1] * 3, 7)).astype(np.float32)
    (found,) = searched(SpanSearch.of(scheme, crf=False, constrained=False), rows).classes
    paths = np.array(list(itertools.product(range(3), repeat=7)))
    totals = rows[np.arange(7), paths].sum(1) - 0.7 * np.count_nonzero(np.diff(paths), axis=1)
    assert found.tolist() == paths[totals.argmax()].tolist()


def with_rare_runs(rare, count=5):
    """Runs of 300 to 400 rows, and `count` of each rare label, which has the given length."""
    rng = np.random.default_rng(0)
    labels = np.array(["rest", "walk"], object)[np.arange(600) % 2].repeat(rng.integers(300, 400, 600))
    for start, (label, length) in zip(range(0, len(labels), 9000), list(rare.items()) * count, strict=False):
        labels[start : start + length] = label
    labels[-rare[label] :] = label
    return labels, read_labelled(Document(rng.normal(size=len(labels)), target=labels), Reading())


@pytest.mark.parametrize("rare", [{"stumble": 2}, {"trip": 1, "fall": 20}], ids=str)
def test_rare_short_runs_are_decoded_and_doubts_do_not_shatter_the_long_ones(rare):
    labels, raw = with_rare_runs(rare)
    scheme = Dataset.prepare(raw, None, Config.of({"valid_fraction": 0})).scheme
    gold = np.searchsorted(scheme.labels, labels)
    rows = np.where(np.eye(len(scheme.labels))[gold], 0.98, 0.002)
    doubts = np.flatnonzero(np.arange(len(labels)) % 1000 < 3) + 500
    doubts = doubts[:-3][labels[doubts[:-3] - 9] == labels[doubts[:-3] + 9]]
    rows[doubts] = np.where(np.isin(scheme.labels, list(rare)), 0.002, 1 - 0.98 * rows[doubts])
    (found,) = searched(
        SpanSearch.of(scheme, crf=False, constrained=False), np.float32(np.log(rows)), size=1 << 16
    ).classes
    assert (rows.argmax(1) != gold).sum() > 400
    np.testing.assert_array_equal(found, gold)


@pytest.mark.parametrize(("count", "stride"), [(1, 25), (3, 6)])
def test_a_step_is_no_longer_than_a_rare_labels_runs_unless_those_may_be_slips(count, stride):
    assert resolve({}, None, with_rare_runs({"stumble": 6}, count)[1]).model.stride == stride


def test_fine_tuning_keeps_the_labels_of_all_tracks(folder, tmp_path):
    def table(name, *rows):
        (tmp_path / name).write_text("\n".join(["start (s),end (s),label", "10,18,apnea", "30,38,apnea", *rows]))
        return {"labels": tmp_path / name, "valid_fraction": 0, "steps": 1, "stride": 1} | SMALL

    first = longrnn.train(
        folder / "a.wav", tmp_path / "a", overlaps="keep", **table("a.csv", "12,14,snore", "50,52,wake")
    )
    second = longrnn.train(folder / "a.wav", tmp_path / "b", init_from=tmp_path / "a", **table("b.csv"))
    assert second.classes == first.classes and second.labels == ["apnea", "snore", "wake"]


def test_kappa_is_cohens():
    assert kappa({(0, 0): 20, (0, 1): 5, (1, 0): 10, (1, 1): 15}) == pytest.approx(0.4)
    assert kappa({(0, 0): 30, (1, 0): 20}) == 0


def largest_matching(gold, predicted, fits):
    partners = {}

    def place(index, tried):
        for other, span in enumerate(predicted):
            if other not in tried and fits(gold[index], span):
                tried.add(other)
                if other not in partners or place(partners[other], tried):
                    partners[other] = index
                    return True
        return False

    return sum(place(index, set()) for index in range(len(gold)))


@pytest.mark.parametrize("seed", range(6))
def test_events_are_matched_as_well_as_can_be_within_their_documents(seed):
    rng = np.random.default_rng(seed)
    (offsets := Column(np.int64)).append([0, 70, 140, 200])
    sides = []
    for _ in range(2):
        edges = np.unique(np.r_[offsets.read(), rng.integers(200, size=40)])
        sides.append(np.array([(a, b, rng.integers(2), 0) for a, b in itertools.pairwise(edges)], SPAN))
    matcher = EventMatcher(offsets, 2, 4)
    for stop in range(13, 220, 13):
        matcher.add(*(spans[(spans["end"] > stop - 13) & (spans["end"] <= stop)] for spans in sides))
    for found, edges in zip(matcher.matches.sum(1), KINDS.values(), strict=True):

        def fits(a, b, edges=edges):
            near = all(abs(a[edge] - b[edge]) <= 4 for edge in edges)
            return near and a["label"] == b["label"] and a["start"] // 70 == b["start"] // 70

        assert found == largest_matching(*sides, fits) > 0


@pytest.mark.parametrize(("length", "chunk"), [(5, 2), (1000, 7), (1003, 400)])
def test_an_envelope_has_each_columns_extremes(length, chunk):
    values = np.random.default_rng(0).normal(size=(length, 2))
    values[::3, 1] = np.nan
    found = plots.envelopes((values[at : at + chunk] for at in range(0, length, chunk)), length, 30)
    columns = np.arange(length) * min(30, length) // length
    expected = [[extreme.reduce(values[columns == n]) for n in np.unique(columns)] for extreme in (np.fmin, np.fmax)]
    np.testing.assert_equal(found, np.transpose(expected, (2, 0, 1)))


def test_a_band_shows_each_labels_share_of_a_pixel():
    beats = [(at, at + 1, 1, 0) for at in range(460 * 8, 920 * 8, 4)]
    blocks = plots.blocks_of(plots.coverage([np.array([(0, 80, 0, 0), *beats], SPAN)], 0, 920 * 8))
    assert blocks == [plots.Block(0, 0, 10, 0, 16), plots.Block(1, 460, 460, 0, 4)]
    assert [text for _, text in plots.ticks(0, 8 * 3600 * 100, 100)] == [f"{hour}:00:00" for hour in range(9)]
