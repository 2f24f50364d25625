import logging
import pickle
import re

import pytest
from flax import nnx

import longrnn
from longrnn import LongRNNError
from longrnn.errors import DoesNotFitError
from longrnn.spelling import spell
from tests.support import toy_documents

FLAG = r"(?<!\S)--[a-z]"


@pytest.mark.parametrize(
    ("message", "spelled"),
    [
        ("--hidden-size is 0.", "hidden_size is 0."),
        ("--lr was 0.1; --seed was 0", "lr was 0.1; seed was 0"),
        ("try --hidden-size 512 or --memory 800MiB.", 'try hidden_size=512 or memory="800MiB".'),
        ("a tagger (--task tag), which", 'a tagger (task="tag"), which'),
        ("The labels' column isn't there. Is --format right?", "The labels' column isn't there. Is `format` right?"),
        ("Give --no-bidirectional.", "Give bidirectional=False."),
        ("--out 12 is a file. Name another --out.", "`out` 12 is a file. Name another `out`."),
    ],
)
def test_flags_become_keywords(message, spelled):
    assert spell(message) == spelled
    assert spell(spelled) == spelled


@pytest.mark.parametrize(
    "message",
    [
        "`longrnn train --help` lists them.",
        "Install it with: pip install --upgrade s3fs",
        "The labels are ['a --lr b', \"it's --lr \", '\\' --lr ']",
        "runs/--lr and a--lr and --lr/x and --lr.txt",
        "XLA_FLAGS (--xla_cpu_x=1 before)",
    ],
)
def test_commands_values_and_paths_stay_as_they_are(message):
    assert spell(message) == message


@pytest.mark.parametrize(
    ("call", "start"),
    [
        (lambda _: longrnn.nn.Stack(8, 0, rngs=nnx.Rngs(0)), "hidden_size is 0"),
        (lambda _: longrnn.data.Lanes(toy_documents(3), batch_size=0), "batch_size is 0"),
        (lambda _: longrnn.train([], "unused", bptt=8, batch_tokens=9), "batch_tokens takes whole documents, but bptt"),
        (lambda _: longrnn.plan([], hidden_size="--lr"), "hidden_size is '--lr'"),
        (lambda model: longrnn.load(model.path, memory="lots"), "memory is 'lots'"),
        (lambda model: list(model.iter_spans("a", window=0)), "window is 0"),
    ],
)
def test_errors_in_python_name_keywords(model, cli, call, start):
    assert cli("plan", "a", "--layers", 0).err.startswith("--layers is 0")  # and a command leaves no trace
    with pytest.raises(LongRNNError) as caught:
        call(model)
    assert str(caught.value).startswith(start) and not re.search(FLAG, repr(caught.value))


def test_a_plans_advice_and_the_log_name_keywords(caplog):
    advice = longrnn.plan(toy_documents(9), memory="1MiB").advice
    assert re.search(r'memory is 1 MiB.*memory="\d+MiB"', advice) and not re.search(FLAG, advice)
    logging.getLogger("longrnn.fitting").warning("Raise --batch-size, not %s.", "--lr")
    assert caplog.messages[-1] == "Raise batch_size, not --lr."


def test_an_error_pickles():
    error = pickle.loads(pickle.dumps(DoesNotFitError("Try --memory 2GiB.")))
    assert (type(error), str(error)) == (DoesNotFitError, 'Try memory="2GiB".')
