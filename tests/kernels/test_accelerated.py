"""What can be checked of a GPU's and a TPU's programs without one."""

import jax
import numpy as np
import pytest

import longrnn
from longrnn.config import Optimiser
from longrnn.data.packing import Shape
from longrnn.kernels.embedding import lookup_without_scatter
from longrnn.runtime import structure
from longrnn.runtime.sharding import Devices
from longrnn.stitch.parallel import Cuts
from longrnn.training import optimiser
from longrnn.training.optimiser import Updater
from longrnn.training.updates import UpdateShape, totals_shapes
from tests.accelerators import made_up_tpu, running_on
from tests.stacks import relative_error
from tests.support import TINY, toy_documents
from tests.training.tasks import applied, gradients, make_task


@pytest.fixture
def as_on_an_accelerator():
    with running_on(made_up_tpu()):
        yield


def update_text(**settings):
    return next(make_task(**settings).make_steps(UpdateShape([Shape(4, 16)], False)).lower()).as_text()


@pytest.mark.parametrize(("dtype", "layers"), [("float32", 2), ("bfloat16", 1)])
def test_the_update_and_tagging_export_for_cuda_and_tpu(as_on_an_accelerator, monkeypatch, dtype, layers):
    exported, jit = [], jax.jit

    class Exporting:
        def __init__(self, fn, **options):
            self.jitted = jit(fn, **options)

        def lower(self, *arguments):
            exported.append(jax.export.export(self.jitted, platforms=("cuda", "tpu"))(*arguments).mlir_module())

    monkeypatch.setattr(structure, "_programs_of", lambda *_: {})
    monkeypatch.setattr(optimiser, "_applying", optimiser._applying.__wrapped__)
    monkeypatch.setattr(jax, "jit", Exporting)
    task = make_task(layers=layers, dtype=dtype)
    steps, updater = (
        task.make_steps(UpdateShape([Shape(4, 8)], False)),
        task.updater,
    )
    monkeypatch.setattr(jax, "jit", jit)
    list(steps.lower()), list(steps.lower_look_ahead())
    assert all(("bf16" in module) == (dtype == "bfloat16") for module in exported if "dot_general" in module)
    training = len(exported)
    updater.lower(totals_shapes(task.network.shapes))
    task.engine.lower(Shape(2, 64), True), task.engine.lower(Cuts(Shape(2, 64), Shape(4, 16)), True)
    assert training >= 2 * layers and len(exported) == training + 4 + layers
    assert not any("longrnn_forward" in module or "bf16" in module for module in exported[training:])
    assert exported[-3].count("stablehlo.while") == layers  # one loop a layer, for both directions


@pytest.mark.parametrize("settings", [{"ngrams": 3, "lookahead": 0}, {"cell": "gru", "lookahead": 0}], ids=str)
@pytest.mark.slow
def test_an_accelerators_form_gives_the_same_update(request, settings):
    expected = gradients(make_task(**settings), UpdateShape([Shape(4, 16)], False), 2)
    request.getfixturevalue("as_on_an_accelerator")
    assert relative_error(gradients(make_task(**settings), UpdateShape([Shape(4, 16)], False), 2), expected) < 1e-5


@pytest.mark.parametrize("settings", [{"ngrams": 3}, {"cell": "gru", "kernel": "portable"}], ids=str)
def test_an_accelerators_update_has_no_scatter_and_every_product_is_in_full_float32(request, settings):
    assert "scatter" in update_text(**settings)
    request.getfixturevalue("as_on_an_accelerator")
    text = update_text(**settings)
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert "scatter" not in text
    assert len(products) > 5 and all("precision = [HIGHEST, HIGHEST]" in line for line in products)


@pytest.mark.parametrize("cell", ["gru", "layernorm-lstm"])
def test_other_cells_share_one_unrolled_loop_with_only_the_recurrent_product_in_it(as_on_an_accelerator, cell):
    network = make_task(cell=cell).network
    arguments = network.shapes, network.seam_shapes(4), network.window_shapes(Shape(4, 16), training=False)
    program = jax.make_jaxpr(lambda *given: network.run(*given).hidden_states)(*arguments)
    (loop,) = (equation for equation in program.eqns if equation.primitive.name == "scan")
    assert (loop.params["unroll"], str(loop.params["jaxpr"]).count("dot_general")) == (8, 1)


@pytest.mark.parametrize(("positions", "rows"), [(1, 3), (64, 1), (700, 5000), (5000, 40)])
def test_an_embeddings_gradient_by_sorting_equals_a_scatter(positions, rows):
    rng = np.random.default_rng(positions)
    ids = rng.zipf(1.3, (positions, 2)) % rows - rows * (rng.random((positions, 2)) < 0.1)  # some count from the end
    cotangents, expected = rng.normal(size=(positions, 2, 3)).astype("f"), np.zeros((rows, 3))
    np.add.at(expected, ids, cotangents)
    found = jax.jit(jax.grad(lambda table: (lookup_without_scatter(table, ids) * cotangents).sum()))(
        expected.astype("f")
    )
    np.testing.assert_allclose(found, expected, atol=1e-6 * np.abs(expected).max())


def test_an_accelerators_form_moves_the_weights_alike_and_skips_what_is_not_finite(request):
    def moved(loss):
        updater = Updater(Optimiser(), Devices(), {"w": np.eye(2, dtype="f")})
        return applied(updater, updater.initial({"w": np.eye(2, dtype="f")}), (loss, {"w": np.ones((2, 2), "f")}), 3, 0)

    expected = [moved(loss) for loss in np.float32([1, np.nan])]
    request.getfixturevalue("as_on_an_accelerator")
    assert relative_error(moved(np.float32(1)), expected[0]) < 1e-6
    np.testing.assert_equal(jax.device_get(moved(np.float32(np.nan))), jax.device_get(expected[1]))


@pytest.mark.slow
def test_bfloat16_learns_with_float32_carries_and_weights(tmp_path):
    settings = TINY | {"dtype": "bfloat16", "lr": 0.03, "batch_size": 8}
    for cell in ("lstm", "gru"):
        update = next(make_task(cell=cell, **settings).make_steps(UpdateShape([Shape(8, 16)], False)).lower())
        assert {leaf.dtype.name for leaf in jax.tree.leaves(update.out_info)} == {"float32"}
    model = longrnn.train(toy_documents(200), tmp_path, steps=150, quiet=True, **settings)
    assert model.evaluate(toy_documents(30, 9))["f1"] > 0.95


def test_mixed_never_takes_a_cpu_to_the_slow_rounding_of_xla(native_kernels):
    assert make_task(dtype="bfloat16", kernel="native").network.backend.name == "native"
    assert not make_task(dtype="mixed", cell="layernorm-lstm").network.backend.mixed
    assert make_task(dtype="mixed", kernel="portable").network.backend.mixed
