"""Exported graphs in ONNX Runtime, against the models that they were made from."""

import numpy as np
import onnx
import pytest

import longrnn
from longrnn import LongRNNError, registry
from longrnn.data.labels.rows import Rows
from longrnn.data.labels.tracks import Tracks
from longrnn.genomes.features import Genes
from tests.export.graphs import EXAMPLES, Exported, run_of, stored, with_random_weights
from tests.support import toy_text

LENGTHS = (0, 1, 2, 37, 250)
slow = pytest.mark.slow


def text_for(folder_name):
    """The fixture's own symbols, with small letters, blanks and characters that it has never seen."""
    symbols = [*filter(None, stored(folder_name).encoder.spec.symbols), *"acgt  \n\n\t\0\u3000é\U0010ffff"]
    return toy_text(100) + "".join(np.random.default_rng(0).choice(np.array(symbols, object), 150))


def rows_for(folder_name):
    """Levels that last a while, in the fixture's own units, with gaps and outliers."""
    scaler = stored(folder_name).encoder
    rng = np.random.default_rng(0)
    levels = rng.normal(0, 2, (25, len(scaler.names))).repeat(10, axis=0)
    rows = (scaler.mean + scaler.scale * rng.normal(levels, 0.7)).astype(np.float32)
    rows[rng.random(rows.shape) < 0.1] = np.nan
    rows[0, 0] = np.nan
    rows[[20, 90], [0, 1]] = [50, -50]
    return rows


def assert_same_results(folder, name, tmp_path):
    model = longrnn.load(folder)
    graph = Exported(folder, tmp_path / "m.onnx")
    onnx.checker.check_model(graph.model, full_check=True)
    assert [(each.domain, each.version) for each in graph.model.opset_import] == [("", 18)]
    assert all(graph.about[key] == getattr(model, key) for key in ("classes", "labels", "features"))
    for body in (each.g for node in graph.model.graph.node for each in node.attribute if each.name == "body"):
        tensors = [value.type.tensor_type for value in body.input]
        assert all(each.HasField("shape") for each in tensors)  # or ONNX Runtime 1.20 may not run it
        assert all(each.shape.dim for each in tensors if each.elem_type == onnx.TensorProto.FLOAT)
    tracks = 1 + graph.about["levels"][-1]["track"]
    content = (rows_for if model.features else text_for)(name)
    for length in LENGTHS:
        part = content[:length]
        probabilities, classes = graph(part)
        assert (probabilities.dtype, probabilities.shape) == (np.float32, (length, len(model.classes)))
        assert (classes.dtype, classes.shape) == (np.int64, (length, tracks) if tracks > 1 else (length,))
        np.testing.assert_allclose(probabilities, model.probabilities(part, window=256), atol=2e-5, rtol=0)
        spans = model.tag(part, window=256)
        assert graph.spans(classes) == sorted((span.start, span.end, span.label) for span in spans)
        chosen = np.take_along_axis(probabilities, classes.reshape(length, tracks), axis=1)
        for span in spans:
            assert np.abs(chosen[span.start : span.end].mean(0) - span.score).min() < 2e-5
    assert len(spans) > 3


@pytest.mark.parametrize(
    "name",
    [
        *("v1-ngrams", "v2-columns", "v2-stride-crf", "v1-imported"),
        *(pytest.param(name, marks=slow) for name in ("v1-gru", "v1-tokens", "v1-rows", "v2-runs", "v2-tracks")),
    ],
)
def test_a_stored_taggers_graph_gives_its_probabilities_and_spans_at_any_length(name, tmp_path):
    assert_same_results(run_of(name), name, tmp_path)


UNEQUAL_TRACKS = Tracks.of(Genes(("a",), 0.3), Genes(("b", "CDS+"), 0.6))
WITH_A_BRIEF_LABEL = Tracks.of(Rows(("a", "b", "c"), 0.5, ((1, 0.1),)))
SHAPES = {
    "tokens with a CRF": ("v1-tokens", {"crf": True, "layers": 2}),
    "n-grams with a CRF and tracks": ("v1-ngrams", {"crf": True, "scheme": UNEQUAL_TRACKS}),
    "features of DNA on tracks": ("v1-genes", {"scheme": UNEQUAL_TRACKS}),
    "n-grams in a long stride": ("v1-ngrams", {"stride": 9, "cell": "gru"}),
    "a table in the longest stride that keeps each row": ("v2-columns", {"stride": 8, "layers": 2}),
    "a table read forward": ("v1-rows", {"bidirectional": False, "layers": 3, "scheme": WITH_A_BRIEF_LABEL}),
}


@slow
@pytest.mark.parametrize(("name", "changes"), SHAPES.values(), ids=SHAPES)
def test_settings_combine(name, changes, tmp_path):
    assert_same_results(with_random_weights(tmp_path / "model", name, **changes), name, tmp_path)


@slow
@pytest.mark.parametrize("cell", registry.CELLS)
def test_every_cell_is_either_exported_faithfully_or_refused(cell, tmp_path):
    """An operator is chosen by the parameters' names, so this catches a cell with those names and other arithmetic."""
    folder = with_random_weights(tmp_path / "model", "v1-tag", cell=cell, bidirectional=False)
    try:
        graph = Exported(folder, tmp_path / "m.onnx")
    except LongRNNError as error:
        assert f"no operator for its cell, '{cell}'" in str(error) and cell not in ("lstm", "gru")
    else:
        assert cell.upper() in [node.op_type for node in graph.model.graph.node]
        text = toy_text(200)
        np.testing.assert_allclose(graph(text)[0], longrnn.load(folder).probabilities(text), atol=2e-5, rtol=0)


def test_the_manuals_example_runs(cli, tmp_path, monkeypatch, capsysbinary):
    monkeypatch.chdir(tmp_path)
    assert cli("export", run_of("v1-ngrams"), "--out", "tagger.onnx").status == 0
    exec("\n".join(EXAMPLES).replace("Ada met Bob.", "Xab cd 123 "), {})
    assert capsysbinary.readouterr().out == b"[(0, 3, 'NAME'), (7, 10, 'NUM')]\n"
