import itertools
import json

import jax
import numpy as np
import pytest
import sacrebleu

import longrnn
from longrnn import Document, LongRNNError
from longrnn.config import Architecture, Batches, Config, Reading
from longrnn.data.encoders.vocabulary import EDGE, Vocabulary
from longrnn.data.packing import Shape
from longrnn.nn.context import Sizes
from longrnn.processes.cluster import Cluster
from longrnn.runtime.sharding import Devices
from longrnn.text.formats.parallel_text import read_pairs
from longrnn.text.seq2seq import pairs
from longrnn.text.seq2seq.beam import search
from longrnn.text.seq2seq.buckets import MOST_BUCKETS, Buckets, Pairs
from longrnn.text.seq2seq.network import PairNetwork
from longrnn.text.seq2seq.train import TranslationLearner
from longrnn.training.updates import Place, UpdateShape
from tests.stacks import relative_error
from tests.support import metrics, weights, write_files
from tests.training.tasks import gradients

SMALL = {"task": "seq2seq", "target_unit": "word", "hidden_size": 16, "embed_size": 8, "layers": 1, "batch_size": 32}
SMALL |= {"lr": 0.03, "dropout": 0.02, "warmup_steps": 10, "metric": "chrf", "eval_every": 100}


def mirrored(count, seed=0, longest=6):
    rng = np.random.default_rng(seed)
    words = ("".join(rng.choice(list("abcd"), rng.integers(1, longest))) for _ in range(count))
    return [Document(word, target=" ".join(word[::-1].upper())) for word in words]


def prepared(documents, **settings):
    config = Config.of(SMALL | {"metric": "loss", "valid_fraction": 0} | settings)
    return config, pairs.prepare(pairs.RawPairs(read_pairs(documents, Reading())), None, config, None)


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    return longrnn.train(mirrored(600), tmp_path_factory.mktemp("mirror"), steps=300, quiet=True, **SMALL)


def test_translations_keep_the_inputs_order_and_line_count(mirror, cli, tmp_path):
    (path,) = write_files(tmp_path, {"in.txt": "abc\r\n\r\n" + "d" * 20 + "\r\nb\r\ncadb"})
    lines = cli("translate", mirror.path, path).out.split("\n")
    assert lines[:2] + lines[3:] == ["C B A", "", "B", "B D A C", ""]
    assert mirror.translate("abc") == "C B A" and mirror.translate([]) == []


def test_scores_are_those_of_the_translations(mirror, cli, tmp_path):
    targets = ["C B  A", "A B C D", "Z"]
    files = write_files(tmp_path, {"a.en": "abc\nabcd\nb\n", "a.fr": "\n".join(targets)})
    scores = json.loads(cli("eval", mirror.path, *files, "--json").out)
    expected = sacrebleu.corpus_chrf(["C B A", "D C B A", "B"], [targets]).score / 100
    assert (scores["positions"], scores["exact_match"], scores["chrf"]) == (11, 1 / 3, pytest.approx(expected))
    assert metrics(mirror.path.parent)[-1]["valid_chrf"] > 0.95


def test_a_reference_keeps_the_blanks_that_are_part_of_its_words():
    vocabulary, text = Vocabulary.of("word", ["Va\u00a0!", "b", "\n"]), "Va\u00a0!  b \n\n b"
    assert vocabulary.respaced(text) == "".join(vocabulary.spell(vocabulary.ids(text))) == "Va\u00a0! b\n\nb"


def test_a_stopped_run_resumes_to_the_same_bits(mirror, tmp_path):
    for steps in (37, 300):
        longrnn.train(mirrored(600), tmp_path, steps=steps, quiet=True, **SMALL)
    np.testing.assert_equal(weights(tmp_path), weights(mirror.path.parent))


@pytest.mark.slow
def test_a_beam_wide_enough_finds_the_best_target_and_padding_changes_nothing():
    network = PairNetwork(Architecture(5, 2, 3, cell="gru", forget_bias=2), Sizes(6, 0, 4))
    translator = network.bind(jax.tree.map(lambda x: 3 * x, network.initial(1)))
    sources, limits = [[2, 3, 4, 5], [5], [3, 2]], [3, 3, 2]
    targets = [list(t) for n in range(1, 4) for t in itertools.product((2, 3), repeat=n)]

    def padded(rows, length, fill):
        return np.array([row + [fill] * (length - len(row)) for row in rows]).T

    @jax.jit
    def scores(source):
        ids = padded([[*target, EDGE] for target in targets], 4, 0)
        given = Pairs(source.repeat(len(targets), 1), np.ones((len(source), len(targets)), bool), None, ids)
        rows = jax.numpy.take_along_axis(translator.head(translator.states(given)), ids[..., None], 2)[..., 0]
        return (rows * (ids > 0)).sum(0) / (ids > 0).sum(0)

    best = [
        targets[np.argmax(np.where([len(t) <= limit for t in targets], scores(np.array(source)[:, None]), -np.inf))]
        for source, limit in zip(sources, limits, strict=True)
    ]
    batch = Pairs(padded(sources, 6, 4), padded(sources, 6, 0) > 0, (np.arange(4)[:, None] < limits).astype("f"))
    np.testing.assert_array_equal(jax.jit(lambda batch: search(translator, batch, 14))(batch), padded(best, 4, EDGE))
    assert len(set(map(tuple, best))) > 1


@pytest.mark.slow
def test_lane_groups_and_remat_give_the_same_update():
    task = TranslationLearner(*prepared(mirrored(20), batch_size=7, dropout=0.3), Place(Devices(), Cluster()))
    whole = gradients(task, UpdateShape([Shape(7, 6)], False), 3)
    assert relative_error(gradients(task, UpdateShape([Shape(3, 6)], True), 3), whole) < 1e-5


def test_every_pair_comes_once_an_epoch_in_a_few_shapes_with_little_padding():
    _, data = prepared(mirrored(3000, longest=80))
    buckets = Buckets(data.train, data.noise, Batches(batch_tokens=400), 0)
    epochs = [
        [buckets.batch(buckets.steps_per_epoch * n + step) for step in range(buckets.steps_per_epoch)] for n in (0, 1)
    ]
    orders = [np.concatenate([indices for _, indices in epoch]).tolist() for epoch in epochs]
    assert sorted(orders[0]) == sorted(orders[1]) == list(range(3000)) and orders[0] != orders[1]
    batches = [buckets.reader.read(indices, buckets.shapes[bucket]) for bucket, indices in epochs[0]]
    assert sum(batch.weights.sum() for batch in batches) == len(data.train.targets)
    assert sum(batch.real.sum() for batch in batches) == data.train.positions
    assert max(batch.weights.size for batch in batches) <= 400 and len(buckets.shapes) <= MOST_BUCKETS
    assert sum(batch.weights.size for batch in batches) < 1.25 * len(data.train.targets)


def test_long_pairs_are_counted_and_no_source_is_on_both_sides_of_the_split():
    documents = mirrored(400)
    _, data = prepared(documents, max_length=4, valid_fraction=0.3)
    long = sum(len(document.content) > 4 for document in documents)
    assert f"--max-length 4: {long} of 400" in data.warnings[0]
    assert data.train.documents + data.valid.documents == 400 - long
    train, valid = (
        {ids.tobytes() for ids in np.split(c.inputs.read(), c.offsets.read()[1:-1])} for c in (data.train, data.valid)
    )
    assert valid and not train & valid


def test_a_warning_of_long_pairs_says_which_part_has_them():
    config = Config.of(SMALL | {"metric": "loss", "max_length": 4})

    def warnings(*parts):
        documents = ([Document(source, target="a") for source in part.split()] for part in parts)
        return pairs.prepare(
            *(pairs.RawPairs(read_pairs(each, Reading())) for each in documents), config, None
        ).warnings

    (one,) = warnings("ab ba", "ab abbab baaba")
    assert one.startswith("Validation data: Pairs left out") and "2 of 3" in one
    first, second = warnings("ab ababa", "ab abbab baaba")
    assert first.startswith("Training data: ") and "1 of 2" in first and second == one


@pytest.mark.parametrize(
    "files",
    [
        {"a.tsv": "\ufeff\r\nGo.\tVa !\r\n\r\n Run\u2028!\tCours \r\n"},
        {"a.txt": "Go.\tVa !\tCC-BY\nRun\u2028!\tCours\tCC-BY"},
        {"a.en": "Go.\n\nRun\u2028!\n\n".encode("utf-16"), "a.fr": "Va !\n\nCours"},
    ],
)
def test_pairs_are_read_as_people_save_them(tmp_path, files):
    found = [pair[1:] for pair in read_pairs(write_files(tmp_path, files), Reading())]
    assert found == [("Go.", "Va !"), ("Run\u2028!", "Cours")]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.en": "a\nb\nc\n", "a.fr": "x\ny\n"}, r"a.en has a line 3, and .*a.fr ends before it"),
        ({"a.en": "a\n\nc\n", "a.fr": "x\ny\nz\n"}, "line 2: the source of 'y' is empty"),
        ({"a.tsv": "a\tx\nb\t \n"}, "line 2: the target of 'b' is empty"),
        ({"a.tsv": "a\tx\nb\tc\ty\n"}, "line 2: it has 3 columns"),
        ({"a.csv": "a,x\n"}, "no tab in its first line"),
        ({"a.tsv": "\n"}, "is empty"),
    ],
)
def test_pairs_that_do_not_pair_are_refused(tmp_path, files, message):
    with pytest.raises(LongRNNError, match=message):
        longrnn.plan(write_files(tmp_path, files), task="seq2seq")
