"""Every reader and writer keeps to the memory that is set aside for streaming, whatever the shape of the data."""

import json
import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import longrnn
from longrnn import Document, Span, registry
from longrnn.model import STREAMING_BYTES
from longrnn.system.units import MIB
from tests.files import extremes
from tests.files.extremes import CASES, WIDE
from tests.support import run_python

pytestmark = pytest.mark.usefixtures("usual_compiler")

QUICK = ["read jsonl_ignored_strings", "read npy_wide", "read csv_long_cells", "write rows npy from narrow"]
MEMORY = 500 * MIB
COMMAND = """
import sys
from longrnn.cli import main
from longrnn.system import host
status = main(sys.argv[1:])
print(host.peak_bytes())
sys.exit(status)
"""


@pytest.fixture
def folder(tmp_path):
    """A folder that does not outlive its test, since the files are large."""
    yield tmp_path
    shutil.rmtree(tmp_path)


def test_every_reader_and_writer_has_a_case():
    used = {(name, "read") for name in registry.readable()} | {(each.name, each.holds) for each in registry.writers()}
    assert used == {(case.format, case.role) for case in CASES.values()}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in CASES]
)
def test_an_extreme_shape_stays_within_the_memory_for_streaming(folder, name):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([extremes.__name__])
    with ProcessPoolExecutor(1, context) as fresh:
        count, growth = fresh.submit(extremes.measure, name, *extremes.prepare(name, folder)).result()
    assert count == CASES[name].size
    assert growth / MIB <= STREAMING_BYTES / MIB


def within_memory(*arguments):
    """Run a command in a process of its own, and give its output."""
    result = run_python("-c", COMMAND, *arguments, "--memory", f"{MEMORY // MIB}MiB")
    assert result.returncode == 0, result.stderr
    *lines, peak = result.stdout.splitlines()
    assert int(peak) / MIB <= MEMORY / MIB
    return "".join(lines)


def tiny_model(document, run, **more):
    settings = {"hidden_size": 4, "layers": 1, "batch_size": 1, "bptt": 8, "valid_fraction": 0, "crf": False}
    longrnn.train([document], run, steps=1, quiet=True, **settings | more)
    return run


@pytest.fixture(scope="module")
def wide_model(tmp_path_factory):
    document = Document(extremes.numbers(16, WIDE), target=["label0", "label1"] * 8)
    return tiny_model(document, tmp_path_factory.mktemp("wide") / "run")


@pytest.mark.slow
def test_eval_of_wide_rows_beside_long_ignored_strings_keeps_to_its_memory(wide_model, folder):
    row = json.dumps([0.5] * WIDE)
    ignored = extremes.listed(json.dumps("n" * 100_000), 3000)
    features = extremes.listed(row, 2000)
    spans = '"spans": [[0, 2000, "label0"]]'
    data = extremes.write(folder / "a.jsonl", '{"log": [', ignored, '], "features": [', features, f"], {spans}}}\n")
    assert json.loads(within_memory("eval", wide_model, data, "--json"))["positions"] == 2000


@pytest.mark.slow
def test_tagging_a_wide_table_keeps_to_its_memory(wide_model, folder):
    row = ",".join(["0.25"] * WIDE)
    data = extremes.write(folder / "a.csv", ",".join(map(str, range(WIDE))) + ",label\n", [row + ",\n"] * 1100)
    within_memory("tag", wide_model, data, "--out", folder / "b.csv")
    lines = (folder / "b.csv").read_text().splitlines()
    assert len(lines) == 1101 and all(line.startswith(row + ",label") for line in lines[1:])


@pytest.mark.slow
def test_sixty_tracks_with_a_crf_keep_to_their_memory(folder):
    spans = [Span(number, 130 - number, f"L{number}") for number in range(60)]
    run = tiny_model(Document("ab " * 44, spans), folder / "run", overlaps="keep", crf=True)
    within_memory("tag", run, extremes.write(folder / "a.txt", "ab " * 4000), "--out", folder / "b.npy")
    assert np.load(folder / "b.npy", mmap_mode="r").shape == (12_000, 300)


@pytest.mark.slow
def test_tagging_an_array_keeps_to_its_memory(wide_model, folder):
    np.save(folder / "a.npy", values := extremes.numbers(2000, WIDE))
    within_memory("tag", wide_model, folder / "a.npy", "--out", folder / "b.npy")
    tagged = np.load(folder / "b.npy", max_header_size=MIB)
    np.testing.assert_equal([tagged["0"], tagged[str(WIDE - 1)]], values.T[[0, -1]])
