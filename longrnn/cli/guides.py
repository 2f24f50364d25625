"""What each command's help opens with, and which of its flags wait for `--help-all`."""

from typing import NamedTuple


class Guide(NamedTuple):
    """The parts of a command's help that its flags do not give."""

    examples: dict[str, str]
    """Each purpose, with a command line for it."""
    rare: tuple[str, ...] = ()
    """The command's own flags that only `--help-all` shows. So a new flag is in `--help` until it is named here."""


MAIN_SETTINGS = (
    *("task", "label_column", "labels", "minutes", "steps", "memory"),
    *("hidden_size", "layers", "dropout", "bptt", "batch_size", "lr"),
)
"""The settings of a run that `--help` shows, in order."""

_LOADING = ("kernel", "devices", "network", "allow_changed_network", "genetic_code")
_READING = (
    *("encoding", "label_column", "token_column", "offsets", "document_column", "time_column"),
    "skip_unmatched_labels",
    *("label_unit", "sample_rate", "annotator", "annotation_kind", "delimiter", "decimal", "header"),
)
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
            "A genome with its genes": "longrnn train genome.fa.gz genes.gff3.gz --out runs/genes",
            "Recordings with labelled intervals": "longrnn train nights/ --labels scored.csv --out runs/sleep",
            "A language model": "longrnn train book.txt --task lm --out runs/lm",
            "Resume the first run, for longer": "longrnn train train.jsonl --out runs/text --minutes 30",
        },
        rare=("network",),
    ),
    "plan": Guide(
        {
            "See how the data is read, and what training would take": "longrnn plan train.jsonl",
            "See whether a larger network fits": "longrnn plan train.jsonl --hidden-size 512 --layers 2 --memory 2GiB",
            "See every setting that the data has decided": "longrnn plan genome.fa.gz genes.gff3.gz --json",
        },
        rare=("network", "out"),
    ),
    "tag": Guide(
        {
            "Find the spans in a text": "longrnn tag runs/text book.txt --out book.jsonl",
            "Look at them in a browser": "longrnn tag runs/text book.txt --out book.html",
            "Find the genes in a genome": "longrnn tag runs/genes other.fa.gz --out other.gff3",
            "List the events in a recording": "longrnn tag runs/sleep new.edf --to intervals --out found.csv",
            "Tag what comes through a pipe, as it comes": "longrnn tag runs/text - --stream",
        },
        rare=(*_LOADING, *_READING, *_WINDOWS, "labels"),
    ),
    "eval": Guide(
        {
            "Score a model on labelled data": "longrnn eval runs/text test.jsonl",
            "Score a gene finder, for a script to read": "longrnn eval runs/genes other.fa.gz other.gff3 --json",
            "Let events be 100 rows off": "longrnn eval runs/sleep held-out/ --labels scored.csv --tolerance 100",
        },
        rare=(
            *(*_LOADING, *_READING, *_WINDOWS),
            *("dtype", "overlaps", "unannotated_as_negative", "gff_type", "bed_names", "beam"),
            "far_targets",
        ),
    ),
    "generate": Guide(
        {"Continue a text": 'longrnn generate runs/lm --prompt "It was" --length 300 --temperature 0.8'},
        rare=_LOADING,
    ),
    "translate": Guide(
        {"Translate a file, line by line": "longrnn translate runs/french new.en --out new.fr"},
        rare=(*_LOADING, "format", "encoding"),
    ),
    "export": Guide({"Write a graph for ONNX Runtime": "longrnn export runs/text --out tagger.onnx"}),
    "report": Guide(
        {
            "Write runs/text/report.html": "longrnn report runs/text",
            "Compare runs on one page": "longrnn report runs/a runs/b runs/c --out sweep.html",
        }
    ),
}
