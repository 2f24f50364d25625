"""A table, from its files through train and tag to eval."""

import csv
import io
import json

import numpy as np
import pytest

import longrnn
from longrnn import Document
from tests.support import TINY, flags, write_files

SMALL = flags(TINY | {"lr": 0.03, "steps": 150, "batch_size": 8, "valid_fraction": 0, "dropout": 0, "ngrams": 1})


def succeed(result):
    assert result.status == 0, result.err
    return result


def test_a_table_is_normalised_by_the_model_and_written_back_with_its_columns(cli, tmp_path):
    rng = np.random.default_rng(0)
    on = rng.integers(2, size=60).repeat(8)
    rows = [(f"=t{n}", 1e9 + 4 * state + rng.random(), 5, "" if n % 7 == 0 else state) for n, state in enumerate(on)]
    files = {
        "a.csv": "when,x,still,State\n" + "".join("{},{},{},{}\n".format(*row) for row in rows),
        "b.csv": "STILL;when;X\n" + "".join(f"9;{when};{x}\n".replace(".", ",") for when, x, *_ in rows),
    }
    (labelled, new), run = write_files(tmp_path, files), tmp_path / "run"
    result = succeed(cli("train", labelled, "--out", run, "--label-column", "State", "--jitter", 0, *SMALL))
    assert "left out of loss and scores: 69" in result.err
    written = list(csv.DictReader(io.StringIO(succeed(cli("tag", run, new)).out)))
    assert list(written[0]) == ["still", "when", "x", "State", "score"] and written[0]["when"] == "'=t0"
    assert [int(row["State"]) for row in written] == on.tolist()
    scores = json.loads(succeed(cli("eval", run, labelled, "--json")).out)
    assert (scores["positions"], scores["accuracy"], scores["f1"]) == (480 - 69, 1, 1)
    shown = succeed(cli("eval", run, labelled)).out
    assert "Accuracy 100.00%" in shown and "exact spans" not in shown
    model, values = longrnn.load(run), np.array([row[1:3] for row in rows])
    assert model.probabilities(values).argmax(1).tolist() == on.tolist()
    with pytest.raises(longrnn.LongRNNError, match="1 unnamed columns, and 2 are needed"):
        model.tag(values[:, 0])
    with pytest.raises(longrnn.LongRNNError, match="this is text, and the model reads numbers"):
        model.tag(Document("words"))
