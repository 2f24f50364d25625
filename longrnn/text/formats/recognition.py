"""The formats of labelled text, as a file's first lines show them."""

import re

from longrnn.errors import LongRNNError
from longrnn.files.head import Evidence, Head, Recognition
from longrnn.files.span_json.jsonl import begins_as_json
from longrnn.text.formats import conll, label_studio_csv, pubtator

_PYTHON_PAIRS = re.compile(r"""\s*(\w+\s*=\s*\[\s*[(\[]|\[\s*\(|\[\s*\[(?=\s*'))\s*["']""")
_CONLLU = re.compile(r"1(-\d+)?(\t[^\t]*){9}")
_TOKEN_KEY = re.compile(r'"tokens"\s*:\s*\[\s*"')


def recognise(head: Head) -> Recognition | None:
    """Tell a format of text. The suffixes of CoNLL and of CSV are also used for their neighbours."""
    if head.named not in (None, "conll", "csv"):
        return None
    if format := _overruling(head):
        return Recognition(format, Evidence.OVERRULING)
    records = head.text if head.labelled else head.text.lstrip().partition("\n")[0]
    return Recognition("jsonl", Evidence.CLEAR) if begins_as_json(head) and _TOKEN_KEY.search(records) else None


def _overruling(head: Head) -> str | None:
    is_table = bool(head.reading.feature_columns)
    if head.named != "conll" and not is_table and not begins_as_json(head) and label_studio_csv.recognises(head.text):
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
    return "conll" if not is_table and conll.has_tags(head.lines, head.reading) else None
