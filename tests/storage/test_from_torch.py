import numpy as np
import pytest

import longrnn
from longrnn import Document, LongRNNError, Span
from tests.support import lstm_step, whole_pass

ALPHABET, CLASSES = {"<pad>": 0, "b": 1, "<unk>": 2, "a": 3, " ": 4}, ["I-X", "O", "B-X"]


def state(hidden=3):
    shapes = {"chars.weight": (5, 4), "out.weight": (3, 2 * hidden), "out.bias": (3,)}
    for side in ("l0", "l0_reverse"):
        shapes |= {f"lstm.weight_ih_{side}": (4 * hidden, 4), f"lstm.weight_hh_{side}": (4 * hidden, hidden)}
        shapes |= {f"lstm.bias_{kind}_{side}": (4 * hidden,) for kind in ("ih", "hh")}
    rng = np.random.default_rng(3)
    return {name: rng.normal(size=shape) for name, shape in shapes.items()}


def test_an_imported_model_gives_its_probabilities_and_spans_at_any_length(tmp_path):
    w, text = state(), "".join(np.random.default_rng(0).choice(list("ab ?"), 5000))
    model = longrnn.from_torch(w, tmp_path / "model", alphabet=ALPHABET, classes=CLASSES)
    steps = [
        lstm_step(
            w[f"lstm.weight_ih_{s}"].T, w[f"lstm.weight_hh_{s}"].T, w[f"lstm.bias_ih_{s}"] + w[f"lstm.bias_hh_{s}"]
        )
        for s in ("l0", "l0_reverse")
    ]
    states = whole_pass([steps], w["chars.weight"][[ALPHABET.get(c, 2) for c in text]])
    odds = np.exp(states @ w["out.weight"].T + w["out.bias"])
    np.testing.assert_allclose(model.probabilities(text, window=64), odds / odds.sum(1, keepdims=True), atol=1e-4)
    spans = []
    for at, tag in enumerate(CLASSES[n] for n in odds.argmax(1)):
        if tag != "O":
            start = spans.pop().start if tag == "I-X" and spans and spans[-1].end == at else at
            spans.append(Span(start, at + 1, "X"))
    assert model.tag(text, window=64) == spans and set(odds.argmax(1)) == {0, 1, 2}
    scores = model.evaluate(Document(text, spans), window=64)
    assert (scores["f1"], scores["accuracy"], scores["positions"]) == (1, 1, 5000)


def test_a_real_module_is_imported(tmp_path):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    net = torch.nn.ModuleList([torch.nn.Embedding(3, 4), torch.nn.LSTM(4, 4, 2, bias=False), torch.nn.Linear(4, 3)])
    model = longrnn.from_torch(net, tmp_path / "model", alphabet="abc", classes=["A", "B", "C"])
    expected = net[2](net[1](net[0](torch.tensor([0, 2, 1, 1])))[0]).softmax(1).detach().numpy()
    np.testing.assert_allclose(model.probabilities("acbb"), expected, atol=1e-6)
    assert model.labels == ["A", "B", "C"]


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({"crf.transitions": np.eye(3)}, {}, "also has .*crf.transitions"),
        ({"lstm.weight_hh_l0": np.ones((9, 3))}, {}, "A GRU cannot"),
        ({}, {"alphabet": "ab"}, r"an embedding .* \(2, 4\).*chars.weight \(5, 4\)"),
        ({}, {"classes": ["O", "X", "X"]}, "'X' is twice"),
    ],
)
def test_any_other_module_is_refused(tmp_path, changes, arguments, message):
    with pytest.raises(LongRNNError, match=message):
        longrnn.from_torch(state() | changes, tmp_path / "m", **{"alphabet": ALPHABET, "classes": CLASSES} | arguments)
    assert not (tmp_path / "m").exists()
