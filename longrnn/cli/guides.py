"""What each command's help opens with, and which of its flags wait for `--help-all`."""

from typing import NamedTuple


class Guide(NamedTuple):
    """The parts of a command's help that its flags do not give."""

    examples: dict[str, str]
    """Each purpose, with a command line for it."""
    rare: tuple[str, ...] = ()
    """The command's own flags that only `--help-all` shows. So a new flag is in `--help` until it is named here."""
    settings: tuple[str, ...] = ()
    """The settings that `--help` shows, in order."""


MAIN_SETTINGS = (
    *("task", "label_column", "labels", "minutes", "steps", "memory"),
    *("hidden_size", "layers", "dropout", "bptt", "batch_size", "lr"),
)

_LOADING = ("kernel", "devices", "network", "allow_changed_network")
_WINDOWS = ("window", "sequential")

GUIDES = {
    "demo": Guide(
        {
            "Train for a minute and a half, and see the result": "longrnn demo",
            "Get data to try the other commands on": "longrnn demo --save-data data",
        }
    ),
    "train": Guide(
        {
            "A text with labelled spans": "longrnn train train.jsonl --out runs/text --minutes 10",
            "A language model": "longrnn train book.txt --task lm --out runs/lm",
            "Resume the first run, for longer": "longrnn train train.jsonl --out runs/text --minutes 30",
        },
        rare=("network",),
        settings=MAIN_SETTINGS,
    ),
    "plan": Guide(
        {
            "See how the data is read, and what training would take": "longrnn plan train.jsonl",
            "See whether a larger network fits": "longrnn plan train.jsonl --hidden-size 512 --layers 2 --memory 2GiB",
            "See every setting that the data has decided": "longrnn plan train.jsonl --json",
        },
        rare=("network", "out"),
        settings=MAIN_SETTINGS,
    ),
    "tag": Guide(
        {
            "Find the spans in a text": "longrnn tag runs/text book.txt --out book.jsonl",
            "Look at them in a browser": "longrnn tag runs/text book.txt --out book.html",
            "Tag what comes through a pipe, as it comes": "longrnn tag runs/text - --stream",
        },
        rare=(*_LOADING, *_WINDOWS),
        settings=("format", "dtype"),
    ),
    "eval": Guide(
        {
            "Score a model on labelled data": "longrnn eval runs/text test.jsonl",
        },
        rare=(*_LOADING, *_WINDOWS, "beam"),
        settings=("format", "labels"),
    ),
    "generate": Guide(
        {"Continue a text": 'longrnn generate runs/lm --prompt "It was" --length 300 --temperature 0.8'},
        rare=_LOADING,
    ),
    "translate": Guide(
        {"Translate a file, line by line": "longrnn translate runs/french new.en --out new.fr"},
        rare=_LOADING,
    ),
    "export": Guide({"Write a graph for ONNX Runtime": "longrnn export runs/text --out tagger.onnx"}),
    "report": Guide(
        {
            "Write runs/text/report.html": "longrnn report runs/text",
            "Compare runs on one page": "longrnn report runs/a runs/b runs/c --out sweep.html",
        }
    ),
}
