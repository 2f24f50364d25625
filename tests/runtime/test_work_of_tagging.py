"""What tagging takes of the host: calls of Python functions, and scratch space."""

import gc
import sys
import threading
import weakref
from traceback import walk_stack

import longrnn
from longrnn.hardware import platforms
from longrnn.runtime import engine_plan
from longrnn.system.spool import Spool
from longrnn.system.units import GIB, MIB
from tests import stored
from tests.support import toy_text


def with_useful_memory(monkeypatch, size):
    monkeypatch.setattr(platforms.Cpu, "__init__", lambda cpu: setattr(cpu, "useful_inference_bytes", size))


def python_calls(work):
    """Those of all threads, but for the making of `Span` objects, with the collections of garbage that it sets off."""
    calls = []

    def note(frame, event, _):
        callers = {caller.f_code.co_name for caller, _ in walk_stack(frame)} if event == "call" else None
        if callers and callers.isdisjoint({"spans_in", "_xla_gc_callback"}):
            calls.append(frame.f_code.co_name)

    threading.setprofile(note)
    sys.setprofile(note)
    try:
        result = work()
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    return result, len(calls)


def test_a_million_positions_take_few_python_calls_with_the_memory_of_a_small_accelerator(trained, monkeypatch):
    with_useful_memory(monkeypatch, 4 * GIB)
    model = longrnn.load(trained)
    text = toy_text(50_000) * 20
    model.tag(text[::-1])
    spans, calls = python_calls(lambda: model.tag(text))
    assert len(spans) > 20_000 and calls <= 2000


def test_a_genome_whose_scores_do_not_fit_takes_little_scratch_space_and_has_the_same_genes(monkeypatch):
    name = "v2-spliced-genes"
    bases = stored.content(name, 20_000) * 12
    expected = stored.load(name).tag(bases)

    spools = weakref.WeakSet()
    held = [0]

    def measuring(change):
        def measured(spool, *given):
            change(spool, *given)
            spools.add(spool)
            held.append(sum(map(len, list(spools))))

        return measured

    monkeypatch.setattr(Spool, "write", measuring(Spool.write))
    monkeypatch.setattr(Spool, "append", measuring(Spool.append))
    with_useful_memory(monkeypatch, 24 * MIB)
    monkeypatch.setattr(engine_plan, "_CACHE_BYTES", 0)
    stored.assert_same_spans(stored.load(name).tag(bases), expected, 1e-4)
    assert max(held) > 100 * len(bases)  # which is faster where the disk has plenty of room

    del held[1:]
    gc.collect()
    monkeypatch.setattr(engine_plan, "free_scratch_bytes", lambda: 100 * MIB)
    found = stored.load(name).tag(bases)
    stored.assert_same_spans(found, expected, 1e-4)
    assert len(found) > 10
    assert 2 * len(bases) < max(held) <= 40 * len(bases)
