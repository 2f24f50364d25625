"""Marginals, best paths and runs, in every form and in chunks, against a textbook's sweeps over whole documents."""

import dataclasses
import functools
import logging
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import longrnn
from longrnn.data.corpus import Corpus
from longrnn.data.labels.automaton import FIRST, KIND_SHIFT, Automaton
from longrnn.data.labels.bioes import Bioes
from longrnn.data.labels.tracks import Tracks
from longrnn.data.raw.corpus import new_offsets
from longrnn.kernels import build, choice, cuda_paths, ffi, native_paths
from longrnn.kernels.path_sums import Pairwise, Stepwise
from longrnn.kernels.paths_check import plain_results, self_check
from longrnn.kernels.trellis import CERTAIN, LONGEST_RUN, PlainTrellis, arcs_by_kind, edge_scores
from longrnn.nn.crf import Crf
from longrnn.runtime import searcher
from longrnn.runtime.marginals import Marginals
from longrnn.runtime.search import Search, Track
from longrnn.system.column import DerivedColumn
from tests.accelerators import EMULATOR, EmulatedGpu, emulated_paths, emulating_nvcc, running_on
from tests.genomes.support import scheme_of
from tests.kernels.sanitizers import run_sanitized
from tests.searches import FORMS, SMALL_AUTOMATON, marks_for, search_in_chunks, searched, trellis_named
from tests.support import toy_documents, toy_text

AUTOMATA = {
    "small": SMALL_AUTOMATON,
    "genes": scheme_of(True, 3).automata[0],
    "many labels": Tracks.of(Bioes(tuple(map(str, range(70))))).automata[0],
}
TWO_ROADS = Automaton(
    leaves=np.array([0, 0, 0, 1, 2]),
    enters=np.array([0, 1, 2, 1, 2]),
    classes=np.array([0, 0, 0, 1, 2]),
    permitted=np.array([[0, 1, 1, 1, 1]], bool),
    first=np.array([0, -1e30, -1e30]),
    last=np.array([-1e30, 0, -1e30]),
)
"""The first position chooses a state for good, and only one of the two may end the document."""


@dataclasses.dataclass(frozen=True)
class Best(Search):
    """The best path of a CRF's one automaton. Classes are grouped in threes, and class 1 always begins a run."""

    @functools.cached_property
    def tracks(self):
        numbers = np.arange(self.classes)
        return (Track(self.summed[0], self.summed[0].classes, numbers // 3 * 2 + (numbers == 1)),)


@pytest.fixture(params=FORMS)
def trellis(request):
    return trellis_named(request)


def problem(automaton, length, starts):
    rng = np.random.default_rng(0)
    scores = np.float32(2 * rng.normal(size=(length, automaton.classes.max() + 1)))
    return scores, marks_for(rng.integers(automaton.free_kind + 1, size=length), starts, length)


@pytest.mark.parametrize(
    ("name", "size"),
    [("small", 512), *(pytest.param(*case, marks=pytest.mark.slow) for case in (("genes", 256), ("many labels", 512)))],
)
def test_chunks_give_the_marginals_the_path_and_the_runs_of_whole_documents(trellis, name, size):
    automaton = AUTOMATA[name]
    scores, marks = problem(automaton, 2 * size + 150, [0, 40, 41, 41, 2 * size, 2 * size + 9])
    expected = plain_results(automaton, scores, marks)
    found = searched(Search(scores.shape[1], (automaton,)), scores, marks, size, trellis)
    np.testing.assert_allclose(found.marginals, expected.marginals, atol=1e-5)
    assert found.reads == [0, size, 2 * size] or name == "genes", "only an intron remembers through a chunk"

    search = Best(scores.shape[1], (automaton,))
    (classes,), (runs,), _, _ = searched(search, scores, marks, size, trellis)
    assert classes.tolist() == automaton.classes[expected.arcs].tolist()
    positions = np.arange(len(classes))
    begins = (np.diff(classes // 3, prepend=-1) != 0) | (classes == 1) | (marks & FIRST > 0)
    starts = np.flatnonzero(begins | (positions % LONGEST_RUN == 0))
    lasts = np.r_[starts[1:], len(classes)] - 1
    assert runs[:, :3].tolist() == np.stack([starts, classes[starts], classes[lasts]], axis=1).tolist()
    sums = np.add.reduceat(expected.marginals[positions, classes], starts)
    np.testing.assert_allclose(runs[:, 3] / CERTAIN, sums, rtol=1e-5, atol=1e-5)


def test_a_state_that_is_far_behind_is_kept_and_chunks_wait_for_the_end(trellis):
    """Only the path that was 100,000 nats behind may end the document."""
    scores = np.tile(np.float32([0, -100, 0]), (1000, 1))
    found = searched(Search(3, (TWO_ROADS,)), scores, None, 256, trellis)
    np.testing.assert_allclose(found.marginals[1:], np.tile([0, 1, 0], (999, 1)), atol=1e-5)
    assert found.reads == [0, 256, 512, 768, 0, 256]
    assert searched(Best(3, (TWO_ROADS,)), scores, None, 256, trellis).classes[0].tolist() == [0] + [1] * 999


def test_evidence_that_is_spread_over_many_chunks_reaches_the_first(trellis):
    automaton = dataclasses.replace(TWO_ROADS, last=np.zeros(3))
    scores = np.tile(np.float32([0, 0.001, 0]), (1001, 1))
    found = searched(Search(3, (automaton,)), scores, None, 256, trellis).marginals
    np.testing.assert_allclose(found[1:, 1], 1 / (1 + np.exp(-1)), atol=2e-5)


def test_marginals_are_computed_only_as_they_are_read_and_in_any_order(monkeypatch):
    search_in_chunks(monkeypatch, 64)
    scores, marks = problem(SMALL_AUTOMATON, 600, [0, 300])
    reads = []
    column = DerivedColumn(np.float32, (4,), 600, lambda start, stop: reads.append(start) or scores[start:stop])
    marginals = Marginals(Crf(automata=(SMALL_AUTOMATON,)), 4)
    offsets, kinds = new_offsets(), DerivedColumn.of(np.uint8(marks >> KIND_SHIFT))
    offsets.append([300, 600])
    lazy = marginals(column, Corpus(kinds, offsets, (), [], 0, spacing=kinds), 0)
    assert not reads
    expected = plain_results(SMALL_AUTOMATON, scores, marks).marginals
    np.testing.assert_allclose(np.exp(np.concatenate(list(lazy.chunks(0, 200, 50)))), expected[:200], atol=1e-5)
    assert reads == [0, 64, 128, 192, 256]
    for start in (590, 3, 400, 250):
        np.testing.assert_allclose(np.exp(lazy.read(start, start + 70)), expected[start : start + 70], atol=1e-5)


def test_the_self_check_passes_a_right_kernel_and_not_a_wrong_one(native_kernels, monkeypatch):
    assert max(self_check(native_paths.load()), self_check(emulated_paths())) < 1e-5
    monkeypatch.setenv("EMULATED_FAULT", "wrong")
    assert self_check(emulated_paths()) > 1e-4


def test_a_matrix_that_is_shared_out_among_blocks_gives_the_same_bits(native_kernels, monkeypatch):
    automaton = AUTOMATA["genes"]
    scores, marks = problem(automaton, 300, [0])
    run = functools.partial(searched, Search(15, (automaton,)), scores, marks, 256, emulated_paths())
    roomy = run().marginals
    monkeypatch.setenv("EMULATED_SHARED_BYTES", "12000")
    np.testing.assert_array_equal(run().marginals, roomy)


@pytest.mark.parametrize(
    ("capability", "labels", "reason"), [(70, 2, "capability 7.5"), (90, 600, "500 labels"), (90, 2, "no-such-nvcc")]
)
def test_without_the_cuda_kernel_the_portable_form_runs_and_says_why(monkeypatch, caplog, capability, labels, reason):
    monkeypatch.setattr(build, "CUDA_FLAGS", (*build.CUDA_FLAGS, "-DNOT_BUILT_YET"))
    monkeypatch.setenv("CUDACXX", "no-such-nvcc")
    with running_on(EmulatedGpu(capability=capability)), caplog.at_level(logging.WARNING):
        form = choice.choose_path_sums("auto", Tracks.of(Bioes(tuple(map(str, range(labels))))).automata)
    assert form == (Pairwise() if labels == 2 else Stepwise())
    assert reason in caplog.text
    assert cuda_paths.has_room_for(Tracks.of(Bioes(tuple(map(str, range(500))))).automata[0])


def test_without_a_compiler_the_host_decodes_in_the_plain_form(monkeypatch):
    monkeypatch.setattr(build, "CPP_FLAGS", (*build.CPP_FLAGS, "-DNOT_BUILT_YET"))
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setattr(native_paths, "load", native_paths.load.__wrapped__)
    monkeypatch.setattr(choice, "_native_paths", choice._native_paths.__wrapped__)
    assert choice.host_trellis() == PlainTrellis()


def test_where_jax_leaves_the_host_out_the_card_decodes_short_input_too(native_kernels, monkeypatch, caplog):
    monkeypatch.setattr(choice, "host_device", lambda: None)
    monkeypatch.setattr(choice, "_warn_of_no_host", choice._warn_of_no_host.__wrapped__)
    with emulating_nvcc(), running_on(EmulatedGpu()), caplog.at_level(logging.WARNING):
        short = searcher.Searcher(Search(4, (SMALL_AUTOMATON,)), "cuda")
        assert isinstance(short._host_trellis, cuda_paths.CudaPaths) and not caplog.text
        assert choice.host_trellis() == PlainTrellis() and "JAX_PLATFORMS" in caplog.text


@pytest.mark.slow
def test_a_crf_is_trained_and_used_through_the_cuda_kernel_as_on_the_host(native_kernels, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for name, size in (("_WHOLE_SIZES", (256,)), ("_LONGEST", 512)):
        monkeypatch.setattr(searcher, name, size)
    settings = {"hidden_size": 8, "embed_size": 8, "batch_size": 2, "lr": 0.03, "dropout": 0, "eval_every": 1000}
    settings |= {"crf": True, "bptt": 32, "steps": 60, "weight_dropout": 0, "dtype": "float32"}
    text, targets, call = toy_text(1300), set(), ffi.call
    monkeypatch.setattr(ffi, "call", lambda target, *rest: targets.add(target) or call(target, *rest))
    # The LSTM's kernel has tests of its own.
    with emulating_nvcc(), running_on(EmulatedGpu()), mock.patch.object(choice, "_find", return_value=None):
        spans = longrnn.train(toy_documents(60), tmp_path / "run", quiet=True, **settings).tag(text)
    assert {f"{emulated_paths().target}_{name}" for name in ("sum_backward", "best_forward")} <= targets
    expected = longrnn.load(tmp_path / "run").tag(text)
    assert len(expected) > 3
    assert [(s.start, s.end, s.label) for s in spans] == [(s.start, s.end, s.label) for s in expected]
    assert [span.score for span in spans] == pytest.approx([span.score for span in expected], abs=1e-4)


def sanitized(folder, sanitizers, name, sources=native_paths.SOURCES, driver="sanitize_cuda_paths.cc"):
    """Run every kernel on arrays of exactly the right size, which the driver reads from files."""
    automaton = AUTOMATA[name]
    scores, marks = problem(automaton, 10, [0, 3])
    marks[9:] = 0
    by_class = np.r_[0, np.bincount(automaton.classes)].cumsum(), np.argsort(automaton.classes), automaton.leaves
    tables = [
        *cuda_paths._seats(automaton, False),
        cuda_paths._seats(automaton, True).table,
        *arcs_by_kind(automaton),
        *edge_scores(automaton),
        *map(np.int32, (*by_class, marks)),
        scores,
        *native_paths._tables(automaton)[:2],
    ]
    names = (
        "seats permitted back_seats edges arcs first last class_edges arcs_by_class leaves marks scores kinds merges"
    )
    for file, table in zip(names.split(), tables, strict=True):
        table.tofile(folder / file)
    return run_sanitized(folder, sanitizers, Path(__file__).with_name(driver), ["-I", EMULATOR, "-I", sources])


@pytest.mark.slow
@pytest.mark.parametrize(("sanitizers", "name"), [("thread", "many labels"), ("address,undefined", "genes")])
def test_the_cuda_is_clean_under_the_sanitizers(tmp_path, sanitizers, name):
    result = sanitized(tmp_path, sanitizers, name)
    assert (result.returncode, result.stderr) == (0, "") and float(result.stdout) == pytest.approx(9, abs=1e-3)


@pytest.mark.slow
def test_the_cpp_is_clean_under_the_address_sanitizer(tmp_path):
    result = sanitized(tmp_path, "address,undefined", "genes", driver="sanitize_cpu_paths.cc")
    assert (result.returncode, result.stderr) == (0, "") and float(result.stdout) == pytest.approx(1, abs=1e-3)


@pytest.mark.slow
def test_a_removed_barrier_is_caught(tmp_path):
    sources = shutil.copytree(native_paths.SOURCES, tmp_path / "sources")
    file = sources / "cuda_lanes.cuh"
    file.write_text(
        file.read_text().replace("    __syncthreads();\n    double* const written", "double* const written")
    )
    assert "ThreadSanitizer: data race" in sanitized(tmp_path, "thread", "genes", sources).stderr
