"""As a library, longrnn leaves the process as it found it."""

import json
import logging
import os
import pickle
import platform
import signal
import sys
from unittest import mock

import pytest

from longrnn.errors import Stopped
from longrnn.report.notes import showing_log
from longrnn.storage.checkpoint_folder import saved_steps
from longrnn.system import allocator
from longrnn.system.units import MIB
from longrnn.training.signals import Signals, passing_on
from tests.support import run_python
from tests.training.runs import before_updates, train

HOST = """
import json, logging, os, signal, sys
import jax
import longrnn
from longrnn.cli import main
from longrnn.system import allocator
from tests.support import toy_text
from tests.training.runs import DOCUMENTS, SETTINGS
tunings = []
if allocator._LIBC:
    allocator._LIBC.mallopt = lambda *setting: tunings.append(setting)

def state():
    loggers = [logging.getLogger(name) for name in ("", "longrnn", "absl")]
    return repr([
        [(each.level, each.propagate, each.handlers, each.filters) for each in loggers],
        [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        sorted(os.environ.items()),
        [sys.unraisablehook, sys.excepthook, sys.path],
    ])

before = state()
longrnn.plan(DOCUMENTS, **SETTINGS)
for steps in (2, 3):
    model = longrnn.train(DOCUMENTS, sys.argv[1], steps=steps, **SETTINGS)
longrnn.load(sys.argv[1]).tag(toy_text(100))
found = {"before": before, "after": state(), "as a library": len(tunings)}
logging.basicConfig(format="the host says %(message)s")
logging.warning("hello")
main(["report", "absent"])
print(json.dumps(found | {"as a command": len(tunings)}))
"""

log = logging.getLogger("longrnn.training.run")


def test_a_script_finds_its_process_as_it_left_it(tmp_path):
    result = run_python("-c", HOST, tmp_path / "run")
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)
    assert found["after"] == found["before"]
    assert found["as a library"] == 0
    assert found["as a command"] or platform.libc_ver()[0] != "glibc" or "MALLOC_ARENA_MAX" in os.environ
    assert result.stderr.count("Resuming from step 2") == 1
    assert "the host says hello" in result.stderr


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="is about glibc's malloc")
@pytest.mark.parametrize(
    ("environment", "held"),
    [({}, 9 * 64), ({"MALLOC_ARENA_MAX": "1"}, 64), ({"MALLOC_MMAP_THRESHOLD_": str(1 << 32)}, 9 * 90)],
)
def test_a_plan_allows_for_what_the_hosts_malloc_may_keep(monkeypatch, environment, held):
    monkeypatch.setattr(allocator, "_tuned", None)
    monkeypatch.setattr(os, "environ", {"PJRT_NPROC": "8"} | environment)
    retention = allocator.retention()
    assert retention.beside(90 * MIB) == held * MIB
    for work in (0, MIB, 64 * MIB, 500 * MIB):
        assert retention.work_within(work + retention.beside(work)) == work


@pytest.mark.parametrize(("threads", "for_a_pool", "heaps"), [(2, False, 1), (16, False, 4), (16, True, 1)])
def test_a_command_without_a_pool_takes_a_heap_for_every_few_threads(monkeypatch, threads, for_a_pool, heaps):
    monkeypatch.setattr(allocator, "_LIBC", libc := mock.Mock())
    monkeypatch.setattr(allocator, "_tuned", None)
    monkeypatch.setattr(allocator, "_heaps", 1)
    monkeypatch.setattr(os, "environ", {"PJRT_NPROC": str(threads)})
    allocator.take_over(for_a_pool=for_a_pool)
    libc.mallopt.assert_called_once_with(-8, heaps)
    assert allocator.retention().beside(90 * MIB) == (heaps - 1) * 24 * MIB


class Keeping(logging.Handler):
    def __init__(self):
        super().__init__()
        self.messages = []

    def emit(self, record):
        self.messages.append(record.getMessage())


@pytest.fixture
def package():
    logger = logging.getLogger("longrnn")
    yield logger
    logger.handlers.clear()
    logger.setLevel(logging.NOTSET)


@pytest.mark.parametrize("name", ["longrnn", ""])
@pytest.mark.parametrize(
    ("level", "kept", "shown"),
    [
        (logging.NOTSET, ["warning"], "note\nWarning: warning\n"),
        (logging.DEBUG, ["detail", "note", "warning"], "note\nWarning: warning\n"),
        (logging.ERROR, [], ""),
    ],
)
def test_the_hosts_handlers_get_just_what_they_would_have(package, capsys, monkeypatch, name, level, kept, shown):
    handler = Keeping()
    monkeypatch.setattr(logging.getLogger(name), "handlers", [handler])
    package.setLevel(level)
    with showing_log(), showing_log():
        log.debug("detail")
        log.info("note")
        log.warning("warning")
    assert (handler.messages, capsys.readouterr().err, package.level) == (kept, shown, level)


@pytest.mark.parametrize("name", ["longrnn", ""])
def test_what_the_host_prints_is_not_shown_twice(package, capsys, monkeypatch, name):
    monkeypatch.setattr(logging.getLogger(name), "handlers", [logging.StreamHandler(sys.stderr)])
    with showing_log():
        log.info("note")
        log.warning("warning")
    assert capsys.readouterr().err == "note\nwarning\n"


def test_a_host_may_set_up_its_logging_in_the_middle_of_a_run(package, capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    with showing_log():
        log.warning("early")
        logging.basicConfig(format="host: %(message)s")
        package.setLevel(logging.DEBUG)
        log.debug("late")
    assert (capsys.readouterr().err, package.level) == ("Warning: early\nhost: late\n", logging.DEBUG)


@pytest.fixture(params=[signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def number(request, monkeypatch):
    """A signal that comes during the third update."""
    before_updates(monkeypatch.setattr, lambda step: step == 2 and signal.raise_signal(request.param))
    before = signal.getsignal(request.param)
    yield request.param
    signal.signal(request.param, before)


def test_the_hosts_handler_is_called_once_the_run_is_saved(number, tmp_path):
    calls = []

    def handler(received, frame):
        calls.append((received, saved_steps(tmp_path / "checkpoints"), (tmp_path / "report.html").exists()))

    signal.signal(number, handler)
    with pytest.raises(Stopped) as stop:
        train(tmp_path)
    assert calls == [(number, [3], True)] and signal.getsignal(number) is handler
    copy = pickle.loads(pickle.dumps(stop.value))
    assert (type(copy), str(copy), copy.exit_status) == (Stopped, str(stop.value), 128 + number)


def test_an_ignored_signal_stays_ignored(number, tmp_path):
    signal.signal(number, signal.SIG_IGN)
    assert saved_steps(train(tmp_path, steps=5) / "checkpoints") == [5]
    assert signal.getsignal(number) is signal.SIG_IGN


def test_a_signal_that_comes_too_late_to_stop_the_run_is_not_lost():
    with pytest.raises(KeyboardInterrupt), passing_on(), Signals() as signals:
        signal.raise_signal(signal.SIGINT)
        held = signals.number
    assert held == signal.SIGINT
