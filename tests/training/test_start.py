import jax
import numpy as np
import pytest

import longrnn
from longrnn import Document, LongRNNError, Span
from longrnn.data.packing import Shape
from longrnn.training.updates import UpdateShape
from tests.stacks import relative_error
from tests.support import TINY, toy_documents, toy_text, weights
from tests.training.tasks import gradients, host_batch, make_task

STILL = {"steps": 1, "lr": 1e-12, "valid_fraction": 0, "quiet": True, "batch_size": 4}


def test_fine_tuning_keeps_old_ids_and_labels_and_adds_new_ones(unbroken, tmp_path):
    model = longrnn.load(unbroken)
    documents = [Document("!! Xab é", [Span(0, 2, "BANG"), Span(3, 6, "NAME")])]
    tuned, text = longrnn.train(documents, tmp_path, init_from=unbroken, bptt=16, **STILL), toy_text(200)
    assert tuned.labels == [*model.labels, "BANG"]
    old, new = weights(unbroken)["embedding.weight"], weights(tmp_path)["embedding.weight"]
    np.testing.assert_allclose(new[: len(old)], old, atol=1e-6)
    assert len(new) == len(old) + 2
    kept = tuned.probabilities(text)[:, : len(model.classes)]
    np.testing.assert_allclose(kept / kept.sum(1, keepdims=True), model.probabilities(text), atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "first", "second"),
    [
        ({"task": "lm", "ngrams": 2, "bptt": 16}, Document("abcabd" * 9), Document("!zyab" * 9)),
        ({"task": "seq2seq", "layers": 1}, Document("abc", target="xy"), Document("!c", target="?y")),
    ],
    ids=["lm", "seq2seq"],
)
@pytest.mark.slow
def test_other_symbols_renumber_nothing(tmp_path, settings, first, second):
    base = longrnn.train(first, tmp_path / "a", hidden_size=6, embed_size=4, **STILL | settings)
    tuned = longrnn.train(second, tmp_path / "b", init_from=tmp_path / "a", seed=1, **STILL | settings)
    assert tuned.classes[: len(base.classes)] == base.classes and len(tuned.classes) > len(base.classes)
    if base.task == "lm":  # the n-grams' rows have moved, and must have taken their meaning along
        np.testing.assert_allclose(tuned.hidden_states("abcabdca"), base.hidden_states("abcabdca"), atol=1e-6)
    else:
        for name, old in weights(tmp_path / "a").items():
            np.testing.assert_allclose(weights(tmp_path / "b")[name][: len(old)], old, atol=1e-6)


@pytest.mark.slow
def test_a_language_model_starts_a_taggers_forward_direction(tmp_path):
    text, shape = toy_text(300), TINY | {"layers": 2, "ngrams": 3}
    documents = [*toy_documents(20), *[Document(text, [])] * 2]  # so that the tagger knows all of the text's n-grams
    base = longrnn.train(Document("?" + text), tmp_path / "lm", task="lm", forget_bias=-2, **shape | STILL)
    tagger = longrnn.train(documents, tmp_path / "tag", init_from=tmp_path / "lm", seed=1, bptt=16, **STILL)
    # The language model reads each character one position later, after an edge that it soon forgets.
    np.testing.assert_allclose(tagger.hidden_states(text)[50:-1, :12], base.hidden_states(text)[51:], atol=1e-5)


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (toy_documents(3), {"hidden_size": 13}, "hidden_size is 13, but the model of init_from has 12"),
        (toy_documents(3), {"task": "lm"}, 'is a model for task="tag"'),
        (Document(np.eye(2), target=["a", "b"]), {}, "this is numbers, and the model of init_from reads text"),
    ],
)
def test_a_model_that_cannot_start_the_run_is_refused(unbroken, data, settings, message):
    with pytest.raises(LongRNNError, match=message):
        longrnn.plan(data, init_from=unbroken, **settings)


def test_weight_dropout_gives_the_gradient_of_the_masked_network():
    settings, split = {"bidirectional": False, "dropout": 0}, UpdateShape([Shape(4, 16)], False)
    task = make_task(weight_dropout=0.25, **settings)
    name, (((loss, grads), _), ((_, later), _)) = "stack.forward.0.hidden_weights", gradients(task, split, 2)
    mask, params, window = (grads[name] != 0) / 0.75, task.network.initial(0), host_batch(task, 0).read()
    assert 0.2 < np.mean(mask == 0) < 0.3 and np.mean((later[name] == 0) != (mask == 0)) > 0.3

    def masked(params):
        return task.network.loss(params | {name: params[name] * mask}, task.network.blank_seam(4), window)[0]

    assert relative_error((loss, grads), jax.jit(jax.value_and_grad(masked))(params)) < 1e-5
