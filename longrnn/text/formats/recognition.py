"""The formats of labelled text, as a file's first lines show them."""

import re

from longrnn.errors import LongRNNError
from longrnn.files.head import Evidence, Head, Recognition
from longrnn.files.span_json import jsonl
from longrnn.text.formats import label_studio_csv, pubtator
from longrnn.text.formats.conll.recognition import has_tags

_PYTHON_PAIRS = re.compile(r"""\s*(\w+\s*=\s*\[\s*[(\[]|\[\s*\(|\[\s*\[(?=\s*'))\s*["']""")
_CONLLU = re.compile(r"1(-\d+)?(\t[^\t]*){9}")
_KEY = re.compile(r'"entities"\s*:|"tokens"\s*:\s*\[\s*"')


def recognise(head: Head) -> Recognition | None:
    """Tell a format of text. The suffixes of CoNLL and of CSV are also used for their neighbours."""
    if head.named not in (None, "conll", "csv"):
        return None
    if format := _overruling(head):
        return Recognition(format, Evidence.OVERRULING)
    return jsonl.recognise(head, _KEY)


def _overruling(head: Head) -> str | None:
    is_table = bool(head.reading.feature_columns)
    may_be_export = head.named != "conll" and not is_table and not jsonl.JSON.match(head.text)
    if may_be_export and label_studio_csv.recognises(head.text):
        return "label-studio-csv"
    if pubtator.TITLE.match(head.first_line) and any("|a|" in line for line in head.lines[1:3]):
        return "pubtator"
    if head.labelled and _PYTHON_PAIRS.match(head.text) and "entities" in head.text:
        raise LongRNNError(
            f"{head.name} is Python code with spaCy's training pairs, and no code is read. Save the list with "
            "json.dump."
        )
    if _CONLLU.fullmatch(head.first_line) and head.named != "csv":
        return "conllu"
    return "conll" if not is_table and has_tags(head) else None
