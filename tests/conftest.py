import gc
import importlib
import os
import shutil
import signal
import tempfile
from importlib.metadata import version
from types import SimpleNamespace

import pytest

import longrnn
from longrnn.cli import main
from longrnn.system.compile_cache import keep_compiled_programs
from tests.support import TINY, metrics, toy_documents
from tests.training.runs import train

collect_ignore = ["cuda"]  # which needs the environment that `make test-cuda` sets up

LONGEST_FIRST = ["test_plan.py", "test_scale.py", "test_hosts.py", "test_docs.py", "test_releases.py", "test_cuda.py"]
"""Files whose tests take so long that, begun last, one would leave the other worker idle."""
QUICK_EMITTERS = "--xla_cpu_use_fusion_emitters=false"
"""XLA's older code generator, which takes half the time. Later releases lack it, and test the usual one."""


def pytest_configure(config):
    """Workers and subprocesses share compiled programs, in a cache that starts empty and is not the user's."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would ignore it
    if not hasattr(config, "workerinput"):
        if os.environ.get("LONGRNN_REQUIRE_TORCH"):
            importlib.import_module("torch")  # without it the docs' example is left out, and nothing skips
        # A library's name is a digest of its sources, so those of earlier runs may serve.
        os.environ.setdefault("LONGRNN_LIBRARIES", str(config.rootpath / ".pytest_cache" / "libraries"))
        folder = os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp()
        config.add_cleanup(lambda: shutil.rmtree(folder))
        os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"] = "-1"  # a limit would have the workers wait for a lock
        keep_compiled_programs()
        os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # LLVM's would take most of the tests' time
        if os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] == "1" and version("jaxlib").startswith("0.10."):
            os.environ["XLA_FLAGS"] = QUICK_EMITTERS


def pytest_collection_modifyitems(items):
    ranks = {name: rank for rank, name in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: ranks.get(item.path.name, len(ranks)))


def pytest_collection_finish():
    """Tracing makes many short-lived objects, and each collection would walk all that has been imported."""
    gc.freeze()
    gc.set_threshold(200_000, 50, 100)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("LONGRNN_REQUIRE_TORCH") and "torch" in str(report.longrepr[-1]).lower():
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A run of two layers that remember, trained with 8 lanes on 619 documents."""
    run = tmp_path_factory.mktemp("trained") / "run"
    settings = TINY | {"layers": 2, "batch_size": 8, "forget_bias": 3, "lr": 0.03}
    longrnn.train(toy_documents(619), run, steps=300, quiet=True, **settings)
    return run


@pytest.fixture(scope="session")
def model(trained):
    return longrnn.load(trained)


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    run = train(tmp_path_factory.mktemp("unbroken") / "run")
    assert metrics(run)[-1]["epoch"] == 2
    return run


@pytest.fixture
def usual_compiler(monkeypatch):
    """Has subprocesses generate code as users' do, since that is part of their peak memory."""
    monkeypatch.delenv("XLA_FLAGS", raising=False)


@pytest.fixture
def cli(capsysbinary):
    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        out, err = capsysbinary.readouterr()
        return SimpleNamespace(status=status, out=out.decode(), err=err.decode())

    return run


@pytest.fixture(scope="session")
def native_kernels():
    from longrnn.kernels import native
    from longrnn.kernels.backend import UnavailableError

    try:
        return native.load()
    except UnavailableError as error:
        (pytest.fail if os.environ.get("LONGRNN_REQUIRE_NATIVE") else pytest.skip)(f"no native kernel: {error}")
