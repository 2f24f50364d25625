"""What XLA makes of training's real programs for an H100. `make test-cuda` runs this.

It needs `jax[cuda13]`, and no GPU.
"""

import re
from collections import Counter

import numpy as np
import pytest

import longrnn
from longrnn import Document, registry
from longrnn.demo.stdlib import documents, source_files
from longrnn.fitting import Job
from longrnn.processes.cluster import Cluster
from longrnn.runtime.sharding import Devices
from longrnn.system.units import GIB
from longrnn.tasks.choice import sampled
from longrnn.training.bursts import Fused, bursts_of
from longrnn.training.updates import Place
from tests.accelerators import running_on
from tests.cuda.h100 import H100, launches
from tests.genomes.support import genome, write_genome
from tests.recordings.support import labels_of, recording
from tests.support import toy_documents

LARGE_TEXT = {"ngrams": 1, "hidden_size": 128, "batch_size": 32, "dropout": 0.1, "weight_dropout": 0, "crf": False}
"""The defaults for a text of the size that a GPU is used for."""
MOST_LAUNCHES = 100


@pytest.fixture(autouse=True)
def h100():
    with running_on(H100()):
        yield


@pytest.fixture(scope="module")
def corpus():
    return list(documents(source_files()["valid"]))


def report(line):
    print(f"\n{line}", end=" ")


def update_launches(name, data, **given):
    """Give the launches of an update with the look-ahead's share, their kinds, and the settings that were chosen."""
    job = Job({"kernel": "cuda", "dtype": "mixed", "valid_fraction": 0} | given, *sampled(data))
    dataset = job.prepare(job.read(data, None, {}))
    config = job.config
    task = registry.load(registry.tasks()[config.data.task].learner)(config, dataset, Place(Devices(), Cluster()))
    bursts = bursts_of(task, task.splits().fastest(40 * GIB))
    assert isinstance(bursts, Fused)
    update, *others = map(launches, bursts.lower())
    ahead = sum(others, Counter())
    program = bursts.steps._ahead
    calls = -(-program.passes.edges // program.edges)
    total = update.total() + calls * ahead.total() / min(config.batches.lookahead, task.lanes.steps_per_epoch)
    report(f"Launches in an update of {name}: {total:.0f} ({update.total()}, and {ahead.total()} in a look-ahead)")
    return total, update + ahead, config.flat()


def tagged_words(folder):
    rng = np.random.default_rng(0)
    sentences = ([f"w{n}" for n in rng.zipf(1.3, 12) % 5000] for _ in range(3000))
    rows = ("".join(f"{word}\t{'NVA'[len(word) % 3]}\n" for word in sentence) for sentence in sentences)
    (folder / "a.conll").write_text("\n".join(rows))
    return folder / "a.conll"


def labelled_recording(_):
    values, intervals = recording(3000)
    return Document(values, target=labels_of(intervals, len(values)).tolist())


def measured_recording(_):
    values, _ = recording(600)
    return Document(values, target=values[:, 0] * values[:, 1])


def names_in_text(_):
    """Few spans of a word or two, as names are."""
    return [Document(each.content, [s for s in each.spans if s.label != "NUM"][:1]) for each in toy_documents(3000)]


DEFAULTS = {
    "a small text": (lambda _: toy_documents(3000), {"crf": True, "layers": 1, "ngrams": 4}),
    "names": (names_in_text, {"crf": True, "layers": 2}),
    "words": (tagged_words, {"unit": "word"}),
    "a recording": (labelled_recording, {"stride": 5}),
    "a regression": (measured_recording, {"task": "regress"}),
    "genes": (lambda folder: write_genome(folder, genome(1200)), {"task": "genes"}),
}
"""Data, and some of the settings that it gets by default."""


@pytest.mark.parametrize("name", DEFAULTS)
def test_a_default_update_has_no_loop_and_few_launches(name, tmp_path):
    make, expected = DEFAULTS[name]
    total, kinds, settings = update_launches(name, make(tmp_path), task=expected.get("task", "tag"))
    assert {name: settings[name] for name in expected} == expected
    assert not kinds["while"] and not kinds["conditional"] and total <= MOST_LAUNCHES


def test_a_large_text_takes_few_launches_at_any_bptt(corpus):
    (short, kinds, _), (long, *_) = (
        update_launches(f"a large text at bptt {bptt}", corpus, bptt=bptt, **LARGE_TEXT) for bptt in (128, 512)
    )
    assert max(short, long) <= 70
    assert (kinds["lstm forward"], kinds["lstm backward"], kinds["while"], kinds["conditional"]) == (1 + 8, 1, 0, 0)


def test_a_language_model_has_no_loop_and_few_launches(corpus):
    total, kinds, _ = update_launches("a language model", corpus, task="lm")
    assert not kinds["while"] and total <= MOST_LAUNCHES


@pytest.mark.parametrize("cell", registry.LINEAR_CELLS)
def test_linear_layers_have_no_loop_over_positions(cell, corpus):
    settings = {"cell": cell, "layers": 1, "kernel": "auto", "bptt": 4096, "batch_size": 2, "lookahead": 0}
    total, kinds, _ = update_launches(cell, corpus, **settings)
    assert not kinds["while"] and total < settings["bptt"] / 8


def test_the_portable_form_shows_that_loops_are_counted(corpus):
    total, kinds, _ = update_launches("the portable form", corpus, kernel="portable", **LARGE_TEXT)
    assert total > 500 and kinds["while"]


def test_the_planner_fits_the_compiled_programs_to_the_budget(corpus):
    corpus = corpus * 2  # which fills the batch
    settings = LARGE_TEXT | {"kernel": "cuda", "batch_size": 256, "bptt": 1024, "lookahead": 0}
    roomy, tight = (longrnn.plan(corpus, memory=memory, **settings) for memory in (None, "1.5GiB"))
    for plan in (roomy, tight):
        report(f"Plan: {plan.peak_bytes / GIB:.2f} GiB with {plan.lanes} lanes x {plan.window}, remat {plan.remat}")
        assert plan.fits and plan.kernel == "cuda" and plan.host_bytes
    saved = 256 * 1024 * 2 * 128 * 5 * 4  # the gates and the cell states
    assert (roomy.lanes, roomy.window, roomy.remat) == (256, 1024, False)
    assert saved < roomy.breakdown["windows"] < 3 * saved
    assert tight.peak_bytes <= 1.5 * GIB < roomy.peak_bytes
    refused = longrnn.plan(corpus, memory="500MiB", **settings)
    assert not refused.fits and re.search(r"`memory` \d+MiB", refused.advice)
