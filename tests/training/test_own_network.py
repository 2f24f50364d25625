"""A user's network and loss get all that the built-in ones do."""

import functools
import json

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import longrnn
from longrnn import Document, LongRNNError, Span
from longrnn.data.packing import Shape
from longrnn.nn import Conv, LSTMCell, Seam, Stack
from longrnn.runtime.engine import Schedule
from longrnn.runtime.schedule import Scheduler
from longrnn.stitch.parallel import Cuts
from longrnn.training.updates import UpdateShape
from tests.stacks import relative_error
from tests.support import toy_documents, toy_text, weights
from tests.training.runs import compilations
from tests.training.tasks import gradients, make_task

SETTINGS = {"batch_size": 8, "bptt": 16, "lr": 0.03, "eval_every": 50, "quiet": True}
DOCUMENTS = toy_documents(200)


class Small(nnx.Module):
    """The manual's network, narrower."""

    def __init__(self, sizes, *, rngs):
        self.embed = nnx.Embed(sizes.ids, 5, rngs=rngs)
        self.conv = Conv(5, 12, 5, rngs=rngs)
        self.lstm = Stack(12, 6, rngs=rngs)
        self.head = nnx.Linear(12, sizes.classes, rngs=rngs)

    def __call__(self, inputs, context):
        x = nnx.relu(context.run(self.conv, self.embed(inputs[..., 0])))
        return self.head(context.dropout(x + context.run(self.lstm, x), 0.1))


class RunningMean(nnx.Module):
    """A recurrent layer that uses none of longrnn's. Each unit forgets at a rate that it learns."""

    def __init__(self, width):
        self.keep = nnx.Param(jnp.linspace(-2.0, 2.0, width))

    def fresh_seam(self, lanes):
        return Seam((jnp.zeros((lanes, *self.keep.shape)),), ())

    def __call__(self, inputs, seam, starts, ends, **options):
        keep = nnx.sigmoid(self.keep[...])

        def step(mean, row):
            mean = keep * jnp.where(row[1][:, None], 0, mean) + (1 - keep) * row[0]
            return mean, mean

        last, outputs = jax.lax.scan(step, seam.forward[0], (inputs, starts))
        return outputs, Seam((last,), ())


class Remembering(nnx.Module):
    def __init__(self, sizes, *, rngs):
        self.embed = nnx.Embed(sizes.ids, 16, rngs=rngs)
        self.mean = RunningMean(16)
        self.head = nnx.Linear(16, sizes.classes, rngs=rngs)

    def __call__(self, inputs, context):
        return self.head(jnp.tanh(4 * context.run(self.mean, self.embed(inputs[..., 0]))))


class Table(nnx.Module):
    """A network without any carry."""

    scale = 1.0

    def __init__(self, sizes, *, rngs):
        self.embed = nnx.Embed(sizes.ids, sizes.classes, rngs=rngs)

    def __call__(self, inputs, context):
        return Table.scale * self.embed(inputs[..., 0])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    longrnn.train(DOCUMENTS, folder := tmp_path_factory.mktemp("own") / "run", network=Small, steps=150, **SETTINGS)
    return folder


def test_it_learns_loads_and_resumes_to_the_same_bits(run, tmp_path):
    model = longrnn.load(run, network=Small)
    assert model.evaluate(toy_documents(30, 9))["f1"] > 0.95
    assert model.hidden_states("ab 12").shape == (5, 12)
    report = (run / "report.html").read_text()
    assert "Model: your own (Small)" in report
    assert "lstm" not in report
    for steps in (61, 150):
        longrnn.train(DOCUMENTS, tmp_path, network=Small, steps=steps, **SETTINGS)
    np.testing.assert_equal(weights(tmp_path), weights(run))
    assert set(weights(run)) >= {"embed.embedding", "conv.kernel", "lstm.backward.0.bias", "head.bias"}


def test_a_sweep_over_rate_and_seed_compiles_once_and_keeps_its_validation_part(run, tmp_path):
    longrnn.train(DOCUMENTS, tmp_path / "warm", network=Small, steps=1, **SETTINGS)  # other tests may have run since
    with compilations() as names:
        longrnn.train(DOCUMENTS, tmp_path / "a", network=Small, steps=1, seed=1, split_seed=0, **SETTINGS | {"lr": 0.1})
    first, second = (json.loads((each / "plan.json").read_text())["data"] for each in (run, tmp_path / "a"))
    assert not names and first == second
    assert longrnn.plan(DOCUMENTS, seed=1, memory="1MiB").data != first


def test_parallel_tagging_gives_one_whole_pass(run, monkeypatch):
    model, text = longrnn.load(run, network=Small), toy_text(3000)
    whole = model.probabilities(text, sequential=True)
    parallel = Schedule(None, Cuts(Shape(3, 256), Shape(4, 16)), 0)
    monkeypatch.setattr(Scheduler, "most_calls", lambda *_: 1e6)
    monkeypatch.setattr(model._classifier, "schedule", lambda *_, **__: parallel)
    np.testing.assert_allclose(model.probabilities(text), whole, atol=1e-4)


def test_a_model_needs_its_own_network_and_no_other(run, unbroken):
    class Wider(Small):
        def __init__(self, sizes, *, rngs):
            super().__init__(sizes, rngs=rngs)
            self.more = nnx.Linear(2, 3, rngs=rngs)

    for folder, network, message in (
        (run, None, "your own network, 'Small', and stores no code"),
        (run, Wider, r"more.bias was absent and is now \[3\]"),
        (unbroken, Small, "has the built-in network"),
    ):
        with pytest.raises(LongRNNError, match=message):
            longrnn.load(folder, network=network)
    for network, message in ((None, "network has changed .it was Small, and is now not given"), (Wider, "now Wider")):
        with pytest.raises(LongRNNError, match=message):
            longrnn.train(DOCUMENTS, run, network=network, steps=150, **SETTINGS)
    Wider.__name__ = "Small"  # as when the script is edited
    with pytest.raises(LongRNNError, match=r"more\.bias was absent"):
        longrnn.train(DOCUMENTS, run, network=Wider, steps=160, **SETTINGS)


class Edited(Small):
    def __call__(self, inputs, context):
        return 1.02 * super().__call__(inputs, context)


Edited.__name__ = "Small"


def test_an_edited_network_is_refused_on_loading_unless_that_is_allowed(run):
    with pytest.raises(LongRNNError, match=r"other results for the same weights.*allow_changed_network"):
        longrnn.load(run, network=Edited)
    assert longrnn.load(run, network=Edited, allow_changed_network=True).labels
    assert longrnn.load(run, network=Small, kernel="portable").labels


def test_an_edited_network_does_not_resume_but_another_kernel_does(run, caplog):
    files = {path: path.read_bytes() for path in run.rglob("*") if path.is_file() and "lock" not in path.name}
    with pytest.raises(LongRNNError, match="network or loss has changed"):
        longrnn.train(DOCUMENTS, run, network=Edited, steps=160, **SETTINGS)
    assert files == {path: path.read_bytes() for path in files}
    longrnn.train(DOCUMENTS, run, network=Small, steps=150, kernel="portable", **SETTINGS)
    assert "changed" not in caplog.text


def test_a_recurrent_layer_of_the_users_own_learns_across_windows(tmp_path):
    text = Document("la di da " * 99)
    settings = SETTINGS | {"lr": 0.1, "steps": 150, "window": 8, "valid_fraction": 0}
    model = longrnn.train(text, tmp_path, task="lm", network=Remembering, **settings)
    assert model.generate("di da la d", length=8, temperature=0) == "i da la "
    assert np.abs(weights(tmp_path)["mean.keep"] - np.linspace(-2, 2, 16)).max() > 0.1


def test_a_language_model_must_not_read_ahead():
    with pytest.raises(LongRNNError, match=r"would see the symbol.*causal=True"):
        longrnn.plan(Document("la di da " * 99), task="lm", network=Small)


def test_a_network_without_any_carry_tags_and_starts_a_run_with_more_symbols_and_labels(tmp_path):
    documents = [Document("ab1c", [Span(2, 3, "DIGIT")])] * 20
    settings = SETTINGS | {"network": Table, "valid_fraction": 0}
    model = longrnn.train(documents, tmp_path / "a", **settings | {"steps": 60, "lr": 0.1})
    assert len(model.tag("1ab" * 5000)) == 5000
    more = [*documents, Document("ab zz", [Span(3, 5, "SLEEP")])]
    tuned = longrnn.train(more, tmp_path / "b", init_from=tmp_path / "a", **settings | {"steps": 1, "lr": 1e-9})
    assert tuned.labels == ["DIGIT", "SLEEP"]
    before, after = (weights(tmp_path / name)["embed.embedding"] for name in "ab")
    assert len(after) == len(before) + 2
    np.testing.assert_allclose(after[: len(before), [tuned.classes.index(c) for c in model.classes]], before, atol=1e-6)


def zero_conv(n, rngs):
    return nnx.Conv(n, n, 3, kernel_init=nnx.initializers.zeros, rngs=rngs)


@pytest.mark.parametrize(
    ("layer", "call", "message"),
    [
        (zero_conv, lambda m, x, c: x + m(x.swapaxes(0, 1)).swapaxes(0, 1), "mixes positions.*longrnn.nn.Conv"),
        (zero_conv, lambda m, x, c: x + m(x), "mixes lanes.*expects the batch first"),
        (lambda n, rngs: Stack(n, n, bidirectional=False, rngs=rngs), lambda m, x, c: m(x)[0], "through context.run"),
        (
            lambda n, rngs: None,
            lambda m, x, c: x * jnp.cos(jnp.arange(len(x)))[:, None, None],
            "its place in the window",
        ),
    ],
    ids=["convolution", "batch first", "stack", "position"],
)
def test_a_network_that_mixes_by_itself_is_refused_before_the_first_step(layer, call, message, tmp_path):
    class Bare(nnx.Module):
        def __init__(self, sizes, *, rngs):
            self.embed, self.layer = nnx.Embed(sizes.ids, sizes.classes, rngs=rngs), layer(sizes.classes, rngs)

        def __call__(self, inputs, context):
            return call(self.layer, self.embed(inputs[..., 0]), context)

    with pytest.raises(LongRNNError, match=message):
        longrnn.train(DOCUMENTS, tmp_path / "run", network=Bare, **SETTINGS)
    assert not (tmp_path / "run").exists()


class Forgetful(LSTMCell):
    def run(self, carry, inputs, resets, *, reverse):
        return super().run(jax.tree.map(jnp.zeros_like, carry), inputs, resets, reverse=reverse)


class Wrapped(nnx.Module):
    """A stack that drops the carries which enter it, or that returns the backward ones as they came."""

    def __init__(self, width, *, drops, rngs):
        self.stack, self.drops = Stack(width, 4, bidirectional=not drops, rngs=rngs), drops

    def fresh_seam(self, lanes):
        return self.stack.fresh_seam(lanes)

    def __call__(self, inputs, seam, starts, ends, **options):
        outputs, leaving = self.stack(inputs, None if self.drops else seam, starts, ends, **options)
        return outputs, leaving._replace(backward=seam.backward)


@pytest.mark.parametrize(
    ("layer", "name"),
    [
        (functools.partial(Wrapped, drops=True), "layer Wrapped"),
        (functools.partial(Wrapped, drops=False), "layer Wrapped"),
        (functools.partial(Stack, hidden_size=4, bidirectional=False, cell=Forgetful), "cell Forgetful"),
    ],
)
def test_a_layer_or_a_cell_that_loses_its_carry_is_named(layer, name):
    class Net(nnx.Module):
        def __init__(self, sizes, *, rngs):
            self.embed, self.layer = nnx.Embed(sizes.ids, sizes.classes, rngs=rngs), layer(sizes.classes, rngs=rngs)

        def __call__(self, inputs, context):
            x = self.embed(inputs[..., 0])
            return x * context.run(self.layer, x)[..., -1:]

    with pytest.raises(LongRNNError, match=f"{name} gives other results in two windows"):
        longrnn.plan(DOCUMENTS, network=Net)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network": Small, "hidden_size": 7}, "describes the built-in network"),
        ({"network": Small, "task": "seq2seq"}, "takes no network"),
        ({"network": "tests.networks:Small"}, "must be a class or a function"),
        ({"loss": lambda scores, targets: scores.sum()}, r"one value for each \[position, lane\]"),
        (
            {"network": Table, "loss": lambda scores, _: scores[..., 0] - scores[..., 0].mean(0)},
            "The loss mixes positions",
        ),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(LongRNNError, match=message):
        longrnn.plan(DOCUMENTS, **settings)


def update(**settings):
    return gradients(make_task(**settings), UpdateShape([Shape(4, 16)], False), 1)[0][0]


def test_balanced_weights_give_each_label_the_same_share_as_an_own_loss_with_them_does():
    task = make_task(class_weights="balanced")
    labels = [name.partition("-")[2] for name in task.data.scheme.classes]
    targets, class_weights = task.data.train.targets.read(), np.array(task.network.head.class_weights)
    shares = [class_weights[targets][np.array(labels)[targets] == label].sum() for label in set(labels)]
    np.testing.assert_allclose(shares, len(targets) / 4)

    def weighted(scores, targets):
        return jnp.asarray(class_weights)[targets] * optax.softmax_cross_entropy_with_integer_labels(scores, targets)

    assert relative_error(update(class_weights="balanced", network=Table), update(loss=weighted, network=Table)) < 1e-5


@pytest.mark.slow
def test_code_that_reads_a_changed_global_is_compiled_again(monkeypatch):
    before, _ = update(network=Table)
    monkeypatch.setattr(Table, "scale", 0.0)
    assert update(network=Table)[0] == pytest.approx(64 * np.log(make_task().network.sizes.classes)) != before
