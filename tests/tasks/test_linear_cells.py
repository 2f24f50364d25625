"""`--cell mingru`, `lru` and `gla` in the built-in networks."""

import numpy as np
import pytest

import longrnn
from longrnn import Document, LongRNNError
from tests.support import TINY, toy_documents, toy_text, weights

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("cell", "settings"),
    [
        ("mingru", {"crf": True, "bidirectional": False}),
        pytest.param("lru", {"stride": 3, "crf": False, "bptt": 48}, marks=slow),
        pytest.param("gla", {"crf": False, "layers": 1}, marks=slow),
    ],
)
def test_a_tagger_learns_resumes_streams_and_is_the_same_for_any_window(cell, settings, tmp_path):
    data = toy_documents(200)
    settings = TINY | {"cell": cell, "quiet": True} | settings
    model = longrnn.train(data, tmp_path / "whole", steps=300, **settings)
    assert model.scores["accuracy"] > 0.8
    for steps in (130, 300):
        longrnn.train(data, tmp_path / "resumed", steps=steps, **settings)
    np.testing.assert_equal(weights(tmp_path / "resumed"), weights(tmp_path / "whole"))
    text = toy_text(900)
    np.testing.assert_allclose(model.probabilities(text, window=96), model.probabilities(text), atol=2e-5)
    stream = model.stream(lookahead=len(text))
    spans = [span for at in range(0, len(text), 70) for span in stream.feed(text[at : at + 70])]
    assert [*spans, *stream.close()] == model.tag(text)
    with pytest.raises(LongRNNError, match=f"ONNX has no operator for its cell, '{cell}'"):
        model.export(tmp_path / "a.onnx")


@slow
def test_a_language_model_generates_what_it_scores_and_starts_a_tagger(tmp_path):
    settings = TINY | {"cell": "gla", "layers": 1, "quiet": True}
    model = longrnn.train(Document("abcab " * 300), tmp_path / "lm", task="lm", steps=150, **settings)
    assert model.generate("abcab abc", length=9, temperature=0) == "ab abcab "
    tagger = longrnn.train(toy_documents(20), tmp_path / "tag", init_from=str(tmp_path / "lm"), steps=1, quiet=True)
    assert tagger.hidden_states("abc").shape == (3, TINY["hidden_size"])


@slow
def test_a_regression_learns_a_running_mean(tmp_path):
    inputs = np.random.default_rng(0).normal(size=(40, 60))
    data = [Document(row, target=np.convolve(row, 0.8 ** np.arange(60))[:60]) for row in inputs]
    model = longrnn.train(data, tmp_path, cell="lru", hidden_size=16, bptt="full", batch_size=4, steps=200, quiet=True)
    assert model.scores["r2"] > 0.9


@pytest.mark.parametrize("setting", [{"forget_bias": 3}, {"weight_dropout": 0.2}])
def test_the_settings_of_gated_cells_are_refused(setting):
    with pytest.raises(LongRNNError, match="but cell is lru, which has no use for it"):
        longrnn.plan(toy_documents(5), cell="lru", **setting)
