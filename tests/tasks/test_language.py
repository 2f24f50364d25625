import json
import math

import numpy as np
import pytest

import longrnn
from longrnn import Document, LongRNNError
from longrnn.config import Config, Reading
from longrnn.data.encoders.alphabet import UNKNOWN
from longrnn.data.encoders.vocabulary import EDGE, fit_vocabulary
from longrnn.data.raw import corpus as raw
from longrnn.data.read import read_inputs
from longrnn.tasks.lm import language
from tests.support import TINY, flags, lstm_step, weights, whole_pass, write_files

SMALL = TINY | {"task": "lm", "lr": 0.03, "batch_size": 8, "valid_fraction": 0, "dropout": 0, "quiet": True}
RHYME = "one two three\nfour five\n"


@pytest.fixture(scope="module")
def rhyming(tmp_path_factory):
    """With n-grams, tied embeddings and dropout on the recurrent weights."""
    settings = SMALL | {"ngrams": 3, "tie_embeddings": True, "weight_dropout": 0.1, "valid_fraction": 0.1}
    return longrnn.train(Document(RHYME * 100), tmp_path_factory.mktemp("lm"), steps=150, **settings)


def test_every_position_is_scored_as_by_a_plain_loop(cli, tmp_path):
    (path,) = write_files(tmp_path, {"a.txt": RHYME * 30})
    model = longrnn.train(path, tmp_path / "run", steps=20, forget_bias=3, **SMALL)
    w, text = weights(tmp_path / "run"), "two f?ve\n" * 500
    ids = [model.classes.index(c) if c in model.classes else UNKNOWN for c in text]
    step = lstm_step(w["rnn.weight_ih_l0"].T, w["rnn.weight_hh_l0"].T, w["rnn.bias_ih_l0"])
    logits = whole_pass([[step]], w["embedding.weight"][[EDGE, *ids[:-1]]]) @ w["head.weight"].T + w["head.bias"]
    loss = np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(ids)), ids])
    path.write_text(text)
    result = cli("eval", tmp_path / "run", path, "--json", "--window", 64)
    scores = json.loads(result.out)
    assert (scores["positions"], scores["unknown_positions"], "11.1%" in result.err) == (4500, 500, True)
    expected = [loss, loss / math.log(2), math.exp(loss)]
    assert [scores[name] for name in ("loss", "bits_per_position", "perplexity")] == pytest.approx(expected, rel=1e-4)


def test_no_forecast_depends_on_its_own_position_or_a_later_one(rhyming):
    one, other = (rhyming.probabilities(RHYME[:9] + end) for end in ("hree", "wo t"))
    np.testing.assert_array_equal(one[:10], other[:10])
    assert np.abs(one[10] - other[10]).max() > 1e-3


@pytest.mark.parametrize("length", [1, 255, 256, 3001])
def test_a_sample_continues_a_prompt_of_any_length_as_the_whole_pass_would(rhyming, length):
    prompt = (RHYME * 200)[:length]
    sample = rhyming.generate(prompt, length=30, temperature=0)
    assert sample == (RHYME * 200)[length : length + 30]
    assert [rhyming.classes[n] for n in rhyming.probabilities(prompt + sample)[length:].argmax(1)] == list(sample)


def test_samples_follow_the_models_probabilities_and_the_seed(rhyming, cli, tmp_path):
    heated = rhyming.probabilities("o!")[1, 2:] ** (1 / 5)
    drawn = [rhyming.classes.index(rhyming.generate("o", length=1, temperature=5, seed=n)) for n in range(400)]
    np.testing.assert_allclose(
        np.bincount(drawn, minlength=len(heated) + 2)[2:] / 400, heated / heated.sum(), atol=0.07
    )
    (path,) = write_files(tmp_path, {"prompt.csv": "four"})
    result = cli("generate", rhyming.path, "--prompt-file", path, "--length", 40, "--temperature", 3, "--seed", 7)
    assert result.out == rhyming.generate("four", length=40, temperature=3, seed=7)
    assert result.out != rhyming.generate("four", length=40, temperature=3, seed=8)


@pytest.mark.slow
def test_a_word_model_starts_from_vectors_and_generates(tmp_path, caplog):
    caplog.set_level("INFO", "longrnn")
    vectors = "4 3\none 1 2 3\nTwo 0 0 1\nfive -1 1e0 .5\n. . . 1 1 1\n"
    text, path = write_files(tmp_path, {"a.txt": RHYME.replace("one", "One") * 40 + "rare", "v.txt": vectors})
    settings = {key: value for key, value in SMALL.items() if key != "embed_size"} | {"vectors": path}
    model = longrnn.train(text, tmp_path / "still", steps=1, **settings | {"lr": 1e-9})
    assert set(model.classes[2:]) == {"One", "two", "three", "four", "five", "\n"}
    rows = weights(tmp_path / "still")["embedding.weight"][[model.classes.index(word) for word in ("One", "five")]]
    np.testing.assert_allclose(rows / rows[0, 0], [[1, 2, 3], [-1, 1, 0.5]], rtol=1e-5)
    for steps in (1, 120):
        model = longrnn.train(text, tmp_path / "run", steps=steps, **settings | {"weight_dropout": 0})
    assert caplog.text.count("has vectors for 3 of 6") == 2  # and not again to resume
    assert model.generate("four five\nOne", length=5, temperature=0) == " two three\nfour five"


def test_words_do_not_depend_on_where_the_text_is_cut_into_chunks(monkeypatch):
    monkeypatch.setattr(raw, "CHUNK", 7)
    texts = ["a longish  text\r\nwith\xa0words", "", "text a"]
    vocabulary = fit_vocabulary(texts, "word", 4)
    corpus = language.encode(read_inputs(map(Document, texts), Reading()), vocabulary)
    words = [vocabulary.symbols[id] for id in corpus.targets.read()]
    assert words == ["a", "longish", "text", "\n", None, "text", "a"]
    assert corpus.offsets.read().tolist() == [0, 5, 5, 7]
    assert corpus.inputs.read()[[0, 1, 5], 0].tolist() == [EDGE, vocabulary.symbols.index("a"), EDGE]


def test_bytes_are_those_of_the_file_whatever_it_holds(tmp_path):
    content = b"\xef\xbb\xbf" + "é€".encode() + bytes(range(256))
    given = read_inputs(write_files(tmp_path, {"a.bin": content}), Reading.of(encoding="bytes"))
    data = language.prepare(given, None, Config.of({"task": "lm", "unit": "byte", "valid_fraction": 0}), None)
    ids = data.train.targets.read()
    assert bytes(ord(data.encoder.spec.symbols[id]) for id in ids) == content
    assert "".join(data.encoder.spell(ids[3:8])) == "é€"


@pytest.mark.parametrize(
    ("arguments", "vectors", "part"),
    [
        ("--bidirectional", "", "see the symbol"),
        ("--metric f1", "", "use loss or accuracy"),
        ("--label-column a", "", "no use for it"),
        ("--task tag --unit byte", "", "--unit is 'byte'"),
        ("--vectors", "one 1 2\ntwo 1\n", "line 2: 'two' has 1 numbers"),
        ("--vectors", "one 1 2\nsix 1 2 3\n", "line 2: 'six' has 3 numbers"),
        ("--vectors", "one 1 2,5\n", "line 1: the vector of 'one' holds '2,5'"),
        ("--vectors", "3 2\none 1 2\n", "holds 1 vectors, and should hold 3"),
        ("--vectors", "six 1 2\n", "a vector for none"),
        ("--embed-size 7 --vectors", "one 1 2\n", "vectors of 2"),
    ],
)
def test_what_a_language_model_cannot_take_is_refused(cli, tmp_path, arguments, vectors, part):
    text, path = write_files(tmp_path, {"a.txt": RHYME * 3, "v.txt": vectors})
    settings = *flags({"task": "lm", "hidden_size": 4}), *arguments.split(), *[path] * bool(vectors)
    result = cli("train", text, "--out", tmp_path / "run", *settings)
    assert (result.status, part in result.err, (tmp_path / "run").exists()) == (2, True, False), result.err


def test_a_command_for_another_task_is_refused(cli, rhyming, trained):
    for command in (("tag", rhyming.path, "-"), ("translate", rhyming.path, "-"), ("generate", trained)):
        result = cli(*command)
        assert (result.status, f"cannot {command[0]}. Use" in result.err) == (2, True)
    with pytest.raises(LongRNNError, match=r"^temperature is -1"):
        rhyming.generate(temperature=-1)
