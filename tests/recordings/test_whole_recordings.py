"""One label for each recording: from a table of labels, or from folders."""

import json

import numpy as np
import pytest

import longrnn
from longrnn import LongRNNError
from tests.tasks.test_document_labels import pairs, prepared


@pytest.fixture
def nights(tmp_path):
    """In every other one, a single spike."""
    rng = np.random.default_rng(0)
    (tmp_path / "nights").mkdir()
    for number in range(40):
        rows = rng.normal(size=(1100 + number, 1))
        rows[rng.integers(1000)] += 200 * (number % 2)
        np.save(tmp_path / "nights" / f"night{number:02}.npy", rows)
    cells = "".join(f"Night{number:02}.npy;{('calm', 'spike')[number % 2]}\n" for number in range(39))
    (tmp_path / "labels.csv").write_text(f"Scored in May\n\nDocument;Label\n{cells}")
    return tmp_path / "nights", tmp_path / "labels.csv"


def test_a_table_labels_recordings_and_one_spike_can_decide(nights, cli, tmp_path):
    folder, labels = nights
    run = tmp_path / "run"
    result = cli("train", folder, "--labels", labels, "--out", run, "--steps", 100, "--hidden-size", 8)
    assert "Unlabelled documents left out: 1" in result.err and "stride 4" in result.err
    assert json.loads(cli("eval", run, folder, "--labels", labels, "--json").out)["accuracy"] > 0.95
    assert cli("tag", run, folder, "--out", tmp_path / "found.csv").status == 0
    assert json.loads(cli("eval", run, folder, "--labels", tmp_path / "found.csv", "--json").out)["documents"] == 40
    model = longrnn.load(run)
    rows = np.load(folder / "night39.npy")
    np.testing.assert_allclose(model.probabilities(rows, window=256), model.probabilities(rows), atol=1e-5)
    assert model.classify(rows) == "spike" and "<polygon" in cli("tag", run, folder / "night39.npy", "--to", "html").out


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("night00,calm\nnight_1,spike\n", "line 3 has a label for 'night_1', which is no document but is much like"),
        ("night00,calm\nnight00,spike\n", "line 3: 'night00' has the label 'spike', and 'calm' in"),
        ("monday,calm\n", r"has labels for \['monday'\], and the documents are"),
    ],
)
def test_a_table_that_does_not_fit_its_recordings_is_refused(rows, message, nights):
    folder, labels = nights
    labels.write_text(f"document,label\n{rows}")
    with pytest.raises(LongRNNError, match=message):
        prepared(folder, labels=[str(labels)])


def test_folders_label_tables_of_numbers(tmp_path):
    for number, name in enumerate(("run", "walk")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.csv").write_text(f"x,y\n{number},2.5\n")
    assert pairs(prepared(tmp_path)[1]) == [([[0, 2.5]], "run"), ([[1, 2.5]], "walk")]
