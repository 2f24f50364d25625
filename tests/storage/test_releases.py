"""Run and model folders of each kind and earlier format, as that release wrote them. Never remake one: add new ones.

All open, give their outputs and resume as far as their first step. Compiling that takes seconds, so only one run of
each kind of training state takes it, unless LONGRNN_EVERY_FIXTURE is set.
"""

import json
import os
import re
import shutil

import numpy as np
import pytest

import longrnn
from longrnn import LongRNNError, registry
from longrnn.storage import checkpoints, corpus_cache, description, migrate, model_folder
from longrnn.storage.config_file import given_settings
from tests.networks import Small
from tests.stored import FIXTURES
from tests.support import metrics

ALL = sorted(str(path.parent.relative_to(FIXTURES)) for path in FIXTURES.glob("**/expected.json"))
"""Those of `with-corpus` stop between two validations, and in the middle of a look-ahead."""
RUNS = [name for name in ALL if name != "v1-imported"]
KINDS_OF_STATE = [
    *("v1-ngrams", "v2-checkpoint"),
    *(f"with-corpus/{kind}" for kind in ("gru", "full", "stride-crf", "own", "seq2seq", "genes", "regress")),
]


def copied(name, tmp_path):
    """A fixture's data, its run folder, and the settings that resume it."""
    folder = shutil.copytree(FIXTURES / name, tmp_path / "copy")
    return sorted(folder.glob("data.*")), folder / "run", given_settings(own_code(name), folder / "run/config.toml")


def own_code(name):
    return {"network": Small} if name == "with-corpus/own" else {}


def expected_of(name):
    return json.loads((FIXTURES / name / "expected.json").read_text())


def encoding(owner):
    about, arrays = description.describe(owner.encoder, owner.scheme)
    return json.dumps(about), {name: array.tolist() for name, array in arrays.items()}


def test_every_earlier_format_task_and_scheme_has_a_fixture():
    models = [json.loads(path.read_text()) for path in FIXTURES.glob("**/model.json")]
    assert {model["format_version"] for model in models} >= set(range(1, migrate.FORMAT_VERSION))
    assert {model["task"] for model in models} == set(registry.tasks())
    assert len({model.get("scheme") for model in models}) >= 11 and len(ALL) == len(models)


@pytest.mark.parametrize("name", ALL)
def test_a_stored_model_gives_its_outputs(name):
    expected = expected_of(name)
    model = longrnn.load(FIXTURES / name / "run", **own_code(name))
    content = np.array(expected["text"]) if model.features else expected["text"]
    if model.task == "seq2seq":
        assert model.translate(content) == expected["outputs"]
    elif model.task == "lm":
        assert model.generate(content, length=9, temperature=0) == expected["outputs"]
    elif model.task == "classify":
        assert model.classify(content) == expected["outputs"]
    elif model.task != "regress":
        assert [[span.start, span.end, span.label] for span in model.tag(content)] == expected["outputs"]
    if (numbers := FIXTURES / name / "numbers.npy").exists():
        found = model.predict(content) if model.task == "regress" else model.probabilities(content)
        np.testing.assert_allclose(found, np.load(numbers), atol=1e-4)
    if "loss" in expected and (name in KINDS_OF_STATE or "LONGRNN_EVERY_FIXTURE" in os.environ):
        loss = model.evaluate(sorted((FIXTURES / name).glob("data.*")))["loss"]
        assert loss == pytest.approx(expected["loss"], rel=1e-4)


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_resumes_with_its_checkpoint_its_ids_and_any_corpus_that_it_has(name, tmp_path, start, reads):
    data, run, given = copied(name, tmp_path)
    model = model_folder.load(run / "model")
    stored = corpus_cache.load(run / "corpus")
    assert (stored is not None) == (run / "corpus").exists()
    first, second = (start(data, run, **given) for _ in range(2))
    assert len(reads) == name.startswith(("v1", "v2"))  # the others have the digest of their files
    for resumed in (first, second):
        assert encoding(resumed.dataset) == encoding(model)
        np.testing.assert_equal(resumed.dataset.train.inputs.read(), (stored or first.dataset).train.inputs.read())

    arrays, record = checkpoints.latest(run / "checkpoints")
    assert record == first.record and record["setup"]["dtype"] == ("bfloat16" if "bfloat16" in name else "float32")
    prefix = "best." if record["progress"]["best"] else "weights.average."
    weights = {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
    assert model_folder.params_of(run, model, weights).keys() == weights.keys()  # which refuses other shapes
    assert json.loads((run / "run.json").read_text())["format_version"] == migrate.FORMAT_VERSION


@pytest.mark.parametrize("name", RUNS if "LONGRNN_EVERY_FIXTURE" in os.environ else KINDS_OF_STATE)
def test_a_stored_run_trains_on_as_it_would_have(name, tmp_path):
    data, run, given = copied(name, tmp_path)
    expected = expected_of(name)["next"]
    longrnn.train(data, run, quiet=True, **given | {"steps": expected["step"]})
    last = {key: metrics(run)[-1][key] for key in expected}
    if name == "v1-genes":  # which has no corpus, and of whose genome today's rules hold out another part
        del expected["loss"], last["loss"]
    assert last == pytest.approx(expected, rel=2e-2 if "bfloat16" in name else 1e-3)
    assert not list(run.glob("checkpoints/*damaged*"))


def test_runs_of_all_formats_are_reported_on_and_compared(cli, tmp_path):
    runs = [path.parent for path in FIXTURES.glob("**/run/plan.json")]
    assert cli("report", *runs, "--out", tmp_path / "all.html").status == 0
    assert not re.search("reading.version", (tmp_path / "all.html").read_text())
    for name in ("v1-rows", "v1-genes"):
        assert cli("report", FIXTURES / name / "run", "--out", tmp_path / "one.html").status == 0


def extend(file, text):
    file.write_text(file.read_text() + text)


NEW_SPAN = '{"text": "zz Qqq zz Qqq", "spans": [{"start": 3, "end": 6, "label": "NEW"}]}\n'
NEW_SENTENCE = "# text = zz\n1\tzz\t_\t_\t_\t_\t0\t_\t_\t_\n\n"


def test_data_that_now_reads_differently_gives_way_to_the_stored_corpus(tmp_path, start, caplog):
    (data,), run, given = copied("v1-tokens", tmp_path)
    stored = corpus_cache.load(run / "corpus").train.inputs.read()
    extend(data, NEW_SENTENCE)
    for _ in range(2):
        np.testing.assert_equal(start(data, run, **given).dataset.train.inputs.read(), stored)
    assert caplog.text.count("corpus that an earlier release") == 1 and "training data has changed" in caplog.text
    extend(data, NEW_SENTENCE)  # and the run is now of today's format
    with pytest.raises(LongRNNError, match="training data has changed"):
        start(data, run, **given)


def test_data_of_quite_another_size_is_not_taken_for_another_reading(tmp_path, start):
    (data,), run, given = copied("v1-ngrams", tmp_path)
    data.write_text(NEW_SPAN)
    with pytest.raises(LongRNNError, match="training data has changed"):
        start(data, run, **given)


def test_files_that_an_earlier_release_knew_by_other_bytes_are_refused(tmp_path, start):
    (data,), run, given = copied("with-corpus/bioes", tmp_path)
    extend(data, NEW_SPAN)
    with pytest.raises(LongRNNError, match="training data has changed"):
        start(data, run, **given)


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("v1-ngrams", NEW_SPAN),
        ("v1-words", "a yak met a gnu\n"),
        ("v1-seq2seq", "xy\tYX\nyz\tZY\n"),
        ("v2-word-tags", "zzz\tNEW\n.\tPUNCT\n\n"),
    ],
    ids=["characters", "words", "pairs", "tags"],
)
def test_without_its_corpus_a_run_keeps_its_models_ids_and_classes_for_good(name, more, tmp_path, start, caplog):
    (data,), run, given = copied(name, tmp_path)
    data.write_text(more * (3 if "seq2seq" in name else 9) + data.read_text())
    for _ in range(2):
        dataset = start(data, run, **given).dataset
        assert encoding(dataset) == encoding(model_folder.load(run / "model"))
        assert len(dataset.noise) == dataset.encoder.spec.id_count
        shutil.rmtree(run / "corpus")
    assert caplog.text.count("The bits may differ") == 2 and caplog.text.count(": the training data has changed") == 1
    shutil.rmtree(run / "model")
    with pytest.raises(LongRNNError, match="neither its corpus nor a whole model"):
        start(data, run, **given)


def test_without_its_corpus_a_run_goes_on_from_its_weights_though_its_data_reads_differently(tmp_path):
    (data,), run, given = copied("v1-ngrams", tmp_path)
    before = metrics(run)
    extend(data, NEW_SPAN)
    model = longrnn.train(data, run, quiet=True, **given | {"steps": 104})
    assert model.labels == ["NAME", "NUM", "QUOTE"] and metrics(run)[:-1] == before
    assert metrics(run)[-1]["loss"] < before[0]["loss"]
