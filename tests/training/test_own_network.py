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
from longrnn.nn import LSTMCell, Stack
from longrnn.runtime.engine import Schedule
from longrnn.runtime.schedule import Scheduler
from longrnn.stitch.parallel import Cuts
from longrnn.training.updates import UpdateShape
from tests.networks import Small
from tests.nn.test_context import Calling, changed
from tests.stacks import relative_error
from tests.support import TINY, metrics, toy_documents, toy_text, weights
from tests.training.tasks import gradients, make_task

SETTINGS = {"batch_size": 8, "bptt": 16, "lr": 0.03, "eval_every": 50, "quiet": True}
DOCUMENTS = toy_documents(200)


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
    assert set(weights(run)) >= {"embed.embedding", "conv.kernel", "low.backward.0.bias", "head.bias"}


def test_parallel_tagging_gives_one_whole_pass(run, monkeypatch):
    model, text = longrnn.load(run, network=Small), toy_text(3000)
    whole = model.probabilities(text, sequential=True)
    parallel = Schedule(None, Cuts(Shape(3, 256), Shape(4, 16)), 0)
    monkeypatch.setattr(Scheduler, "most_calls", lambda *_: 1e6)
    monkeypatch.setattr(model._classifier, "schedule", lambda *_, **__: parallel)
    np.testing.assert_allclose(model.probabilities(text), whole, atol=1e-4)


def test_windows_and_lane_groups_give_the_same_truncated_update():
    task = make_task(network=Small, lookahead=2)
    whole = gradients(task, UpdateShape([Shape(4, 16)], False), 3)
    assert relative_error(gradients(task, UpdateShape([Shape(2, 8)], False), 3), whole) < 1e-5


def test_a_model_needs_its_own_network_and_no_other(run, trained):
    class Wider(Small):
        def __init__(self, sizes, *, rngs):
            super().__init__(sizes, rngs=rngs)
            self.more = nnx.Linear(2, 3, rngs=rngs)

    for folder, network, message in (
        (run, None, "your own network, 'Small', and stores no code"),
        (run, Wider, r"more.bias was absent and is now \[3\]"),
        (trained, Small, "has the built-in network"),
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


def test_it_can_start_another_run_with_more_symbols_and_labels(run, tmp_path):
    more = [*DOCUMENTS[:20], Document("ab zz", [Span(3, 5, "SLEEP")])]
    settings = SETTINGS | {"lr": 1e-9, "steps": 1, "valid_fraction": 0}
    model = longrnn.train(more, tmp_path, network=Small, init_from=run, **settings)
    before = longrnn.load(run, network=Small)
    assert model.labels == [*before.labels, "SLEEP"]
    np.testing.assert_allclose(model.hidden_states("ab 12"), before.hidden_states("ab 12"), atol=1e-5)


def test_a_language_model_must_not_read_ahead(tmp_path):
    text = Document("la di da " * 99)
    with pytest.raises(LongRNNError, match=r"would see the symbol.*causal=True"):
        longrnn.plan(text, task="lm", network=Small)
    causal = functools.partial(Small, both_ways=False)
    model = longrnn.train(text, tmp_path, task="lm", network=causal, steps=80, valid_fraction=0, **SETTINGS)
    assert model.generate("di da la d", length=4, temperature=0) == "i da"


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
        (functools.partial(Stack, hidden_size=4, cell=Forgetful), "cell Forgetful"),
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


def test_a_network_without_any_carry_trains_and_tags(tmp_path):
    class Table(nnx.Module):
        def __init__(self, sizes, *, rngs):
            self.embed = nnx.Embed(sizes.ids, sizes.classes, rngs=rngs)

        def __call__(self, inputs, context):
            return self.embed(inputs[..., 0])

    documents = [Document("ab1c", [Span(2, 3, "DIGIT")])] * 20
    model = longrnn.train(documents, tmp_path, network=Table, steps=60, **SETTINGS | {"lr": 0.1})
    assert len(model.tag("1ab" * 5000)) == 5000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network": Small, "hidden_size": 7}, "describes the built-in network"),
        ({"network": Small, "task": "seq2seq"}, "takes no network"),
        ({"network": "tests.networks:Small"}, "must be a class or a function"),
        ({"loss": lambda scores, targets: scores.sum()}, r"one value for each \[position, lane\]"),
        ({"loss": lambda scores, targets: scores[..., 0] - scores[..., 0].mean(0)}, "The loss mixes positions"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(LongRNNError, match=message):
        longrnn.plan(DOCUMENTS, **settings)


def update(**settings):
    return gradients(make_task(**settings), UpdateShape([Shape(4, 16)], False), 1)[0][0]


def test_an_own_loss_is_weighted_and_summed_like_the_usual_one():
    def doubled(scores, targets):
        return 2 * optax.softmax_cross_entropy_with_integer_labels(scores, targets)

    assert relative_error(update(loss=doubled), jax.tree.map(lambda x: 2 * x, update())) < 1e-5


def test_balanced_weights_give_each_label_the_same_share_of_the_loss():
    task = make_task(class_weights="balanced")
    labels = [name.partition("-")[2] for name in task.data.scheme.classes]
    targets, class_weights = task.data.train.targets.read(), np.array(task.network.head.class_weights)
    shares = [class_weights[targets][np.array(labels)[targets] == label].sum() for label in set(labels)]
    np.testing.assert_allclose(shares, len(targets) / 4)

    def weighted(scores, targets):
        return jnp.asarray(class_weights)[targets] * optax.softmax_cross_entropy_with_integer_labels(scores, targets)

    assert relative_error(update(class_weights="balanced"), update(loss=weighted)) < 1e-5


@pytest.fixture
def compilations():
    count = [0]

    def listen(event, *_, **__):
        count[0] += event.endswith("backend_compile_duration")

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield count
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.mark.parametrize("network", [{"network": Small}, {"hidden_size": 12, "embed_size": 5}], ids=["own", "built in"])
@pytest.mark.slow
def test_a_sweep_over_rate_and_seed_compiles_once_and_keeps_its_validation_part(network, tmp_path, compilations):
    counts = []
    for seed, lr in enumerate([0.03, 0.01]):
        settings = SETTINGS | network | {"seed": seed, "split_seed": 0, "lr": lr, "steps": 3}
        longrnn.train(DOCUMENTS, tmp_path / str(seed), **settings).evaluate(DOCUMENTS[:5])
        counts.append(compilations[0])
    first, second = (json.loads((tmp_path / str(seed) / "plan.json").read_text())["data"] for seed in range(2))
    assert counts[0] == counts[1] and first == second
    assert metrics(tmp_path / "0")[-1]["loss"] != metrics(tmp_path / "1")[-1]["loss"]
    assert longrnn.plan(DOCUMENTS, **TINY, seed=1, memory="1MiB").data != first


@pytest.mark.slow
def test_code_that_reads_a_changed_global_is_compiled_again():
    scale = [1.0]
    network = changed(lambda n, rngs: Calling(None, lambda m, x, c: x * scale[0]))
    before = update(network=network)[0]
    scale[0] = 0.0
    task = make_task(network=network)
    assert update(network=network)[0] == pytest.approx(64 * np.log(task.network.sizes.classes)) != before
