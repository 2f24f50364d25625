import json
import os
import re
import shutil
import sys

import jax.numpy as jnp
import pytest

import longrnn
from longrnn import Document, Span
from longrnn.system.units import MIB
from tests.support import TINY, flags, run_python, toy_documents, write_jsonl
from tests.training.runs import DOCUMENTS, SETTINGS, before_updates

pytestmark = pytest.mark.usefixtures("usual_compiler")

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

MEASURE = """
import json, sys
import jax.monitoring
from longrnn.system import host
from longrnn.cli import main
from longrnn.report.terminal import _Terminal
seen = {"compilations": 0, "rows": []}

def count(event, *_, **__):
    seen["compilations"] += event.endswith("backend_compile_duration")

jax.monitoring.register_event_duration_secs_listener(count)
_Terminal.planned = lambda self, plan, seconds: seen.update(plan=vars(plan))
_Terminal.finished = lambda *_: None
_Terminal.evaluated = lambda *_: seen["rows"].append([seen["compilations"], host.resident_bytes()])
print(json.dumps({"status": main(sys.argv[1:]), "peak": host.peak_bytes(), **seen}))
"""


def measured(*arguments):
    """A command in a process of its own, whose peak is then the command's."""
    result = run_python("-c", MEASURE, *arguments, env=os.environ | {"JAX_DISABLE_MOST_OPTIMIZATIONS": "0"})
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1]) | {"err": result.stderr}


@pytest.fixture
def data(tmp_path):
    return write_jsonl(tmp_path / "data.jsonl", DOCUMENTS)


def test_the_plan_counts_the_data_and_writes_nothing(cli, data, tmp_path):
    result = cli("plan", data, *flags(SETTINGS), "--out", tmp_path / "run", "--json")
    plan, documents = json.loads(result.out), DOCUMENTS
    counts = len(documents), sum(len(d.content) for d in documents), sum(len(d.spans) for d in documents)
    assert (plan["documents"], plan["positions"], plan["spans"]) == counts
    assert (plan["fits"], plan["window"], plan["remat"]) == (True, 16, False)
    assert sum(plan["breakdown"].values()) == plan["peak_bytes"]
    assert list(tmp_path.iterdir()) == [data]


def test_the_plan_warns_of_what_only_validation_has_and_of_what_both_have():
    documents = toy_documents(10)
    valid = [*documents[:2], Document("ab €", [Span(3, 4, "[money]")])]
    warnings = "\n".join(longrnn.plan(documents, valid=valid, memory="1MiB").warnings)
    assert re.fullmatch(r"Labels only.*'\[money\]'.\nDocuments in both.*2 of 3.", warnings)


@needs_proc
@pytest.mark.slow
def test_a_refusal_comes_before_any_work_and_its_advice_fits_even_to_resume_large_weights(data, tmp_path):
    command = ["train", data, "--out", tmp_path / "run", "--batch-size", 2, "--bptt", 16, "--steps", 1]
    refused = measured(*command, "--hidden-size", 1024, "--memory", "600MiB")
    assert refused["status"] == 3 and refused["peak"] < 400 * MIB
    assert not (tmp_path / "run").exists()
    hidden, memory = re.search(r"try --hidden-size (\d+) or --memory (\d+)MiB", refused["err"]).groups()
    smaller = measured(*command, "--hidden-size", hidden, "--memory", "600MiB")
    command += ["--hidden-size", 1024, "--memory", f"{memory}MiB", "--out", tmp_path / "other"]
    larger, resumed = measured(*command), measured(*command, "--steps", 2)
    assert "Resuming" in resumed["err"]
    for run, limit in ((smaller, 600), (larger, int(memory)), (resumed, int(memory))):
        assert run["status"] == 0
        assert run["peak"] <= run["plan"]["peak_bytes"] <= limit * MIB


@needs_proc
@pytest.mark.slow
def test_the_advice_fits_a_translator_too(tmp_path):
    sides = (" ".join(f"w{n}" for n in range(first, first + 10)) for first in range(0, 30_000, 10))
    (data := tmp_path / "pairs.tsv").write_text("".join(f"{side}\t{side}\n" for side in sides))
    settings = {"task": "seq2seq", "unit": "word", "hidden_size": 256, "embed_size": 256, "layers": 1, "steps": 1}
    command = ["train", data, "--out", tmp_path / "run", *flags(settings), "--memory"]
    (memory,) = re.findall(r"--memory (\d+)MiB", measured(*command, "300MiB")["err"])
    run = measured(*command, f"{memory}MiB")
    assert run["status"] == 0 and run["peak"] <= run["plan"]["peak_bytes"] <= int(memory) * MIB


@needs_proc
@pytest.mark.slow
def test_an_update_far_larger_than_the_budget_stays_within_it(tmp_path):
    data = write_jsonl(tmp_path / "a.jsonl", toy_documents(1, 0, (25_000, 25_001)))
    run = measured("train", data, "--out", tmp_path / "run", "--bptt", "full", "--steps", 1, "--memory", "520MiB")
    assert run["status"] == 0 and run["plan"]["window"] < run["plan"]["positions"] / 2
    assert run["peak"] <= run["plan"]["peak_bytes"] <= 520 * MIB
    tagging = measured("tag", tmp_path / "run", data, "--out", tmp_path / "out.jsonl", "--memory", "420MiB")
    assert tagging["status"] == 0 and tagging["peak"] <= 420 * MIB


SCRIPT = """
import sys
import longrnn
from longrnn.system import host
longrnn.train(sys.argv[1], sys.argv[2], steps=30, valid_fraction=0, quiet=True)
print(host.peak_bytes())
"""


@needs_proc
@pytest.mark.slow
def test_a_script_with_many_threads_stays_within_its_plan(tmp_path):
    data = write_jsonl(tmp_path / "a.jsonl", toy_documents(40, 0, (100, 101)))
    threads = {"PJRT_NPROC": "8", "MALLOC_ARENA_MAX": "64"}  # as on a machine with 8 cores
    result = run_python("-c", SCRIPT, data, tmp_path / "run", env=os.environ | threads)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) <= json.loads((tmp_path / "run" / "plan.json").read_text())["peak_bytes"]


@needs_proc
@pytest.mark.slow
def test_the_logits_of_a_large_vocabulary_stay_within_the_plan(tmp_path):
    (data := tmp_path / "words.txt").write_text(" ".join([f"w{n}" for n in range(30_000)] * 3))
    settings = {"task": "lm", "unit": "word", "hidden_size": 16, "embed_size": 16, "batch_size": 16, "bptt": 128}
    run = measured("train", data, "--out", tmp_path / "run", *flags(settings), "--steps", 1, "--valid-fraction", 0)
    logits = 4 * 16 * 128 * 30_000  # the plan counts a copy as scratch space, which not every JAX takes
    assert run["status"] == 0 and run["peak"] <= run["plan"]["peak_bytes"] <= run["peak"] + logits + 200 * MIB


@needs_proc
@pytest.mark.parametrize("batches", [{}, {"bptt": "full", "batch_tokens": 300}])
@pytest.mark.slow
def test_memory_and_compilations_are_flat_over_many_epochs_and_long_validations(tmp_path, batches):
    data = write_jsonl(tmp_path / "data.jsonl", toy_documents(40))
    valid = write_jsonl(tmp_path / "valid.jsonl", toy_documents(1, 1, (9, 10) if batches else (25_000, 25_001)))
    settings = TINY | batches | {"epochs": 30, "eval_every": 8 if batches else 34}
    run = measured("train", data, "--valid", valid, "--out", tmp_path / "run", *flags(settings))
    compilations, resident = zip(*run["rows"][1:], strict=True)
    assert len(compilations) > 12 and len(set(compilations)) == 1
    assert max(resident[-4:]) - max(resident[:4]) < 10 * MIB
    assert run["peak"] <= run["plan"]["peak_bytes"] <= run["peak"] + 150 * MIB


def test_tagging_that_cannot_fit_is_refused(cli, unbroken, data):
    result = cli("tag", unbroken, data, "--memory", "50MiB")
    assert (result.status, result.out) == (3, "")
    assert "--memory is 50 MiB" in result.err


def test_tagging_that_would_fill_the_disk_is_refused(cli, unbroken, data, monkeypatch):
    usage = shutil.disk_usage(data)._replace(free=1024)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    result = cli("tag", unbroken, data)
    assert (result.status, result.out) == (1, "")
    assert "has 1 KiB free. Set LONGRNN_SCRATCH" in result.err


def test_an_allocation_failure_is_reported_in_the_plans_terms(cli, data, tmp_path, monkeypatch):
    before_updates(monkeypatch.setattr, lambda _: jnp.zeros(1 << 46).block_until_ready())
    result = cli("train", data, "--out", tmp_path / "run", *flags(SETTINGS))
    assert result.status == 3
    assert re.search(r"Memory ran out although the plan was \d.*smaller --memory", result.err)
