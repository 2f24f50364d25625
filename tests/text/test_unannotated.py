"""What nobody annotated is left out, unless a flag takes it to hold nothing."""

import json

import pytest

from longrnn import LongRNNError
from tests.files.samples import LABEL_STUDIO
from tests.support import read_files

TEXT = "Ada met Bob."
REGION = {"type": "labels", "value": {"start": 0, "end": 3, "labels": ["PER"]}}
CHOICE = {"type": "choices", "value": {"choices": ["news"]}}


def lines(*records):
    return {"a.jsonl": "\n".join(map(json.dumps, records))}


def task(*results):
    return {"data": {"text": TEXT}, "annotations": [{"result": list(results)}]}


ONE_OF_TWO = {
    "doccano": lines({"text": TEXT, "label": [[0, 3, "PER"]]}, {"text": TEXT, "label": []}),
    "doccano's relations": lines({"text": TEXT, "spans": []}, {"text": TEXT, "entities": [], "relations": []}),
    "Label Studio": lines(task(REGION), task()),
    "Label Studio, only classified": lines(task(REGION, CHOICE), task(CHOICE)),
    "Label Studio's CSV": {"a.csv": LABEL_STUDIO},
    "brat": {"a.txt": TEXT, "a.ann": "T1\tPER 0 3\tAda\n", "b.txt": TEXT, "b.ann": ""},
}


@pytest.mark.parametrize("files", ONE_OF_TWO.values(), ids=ONE_OF_TWO)
def test_it_is_left_out_and_counted_unless_the_flag_keeps_it(tmp_path, caplog, files):
    kept = read_files(tmp_path, files, unannotated_as_negative=True)
    assert (kept.documents, kept.unlabelled) == (2, 0)
    assert "left out" not in caplog.text
    raw = read_files(tmp_path, files)
    assert (raw.documents, raw.unlabelled, raw.spans) == (1, 1, kept.spans)
    assert "without any annotation left out: 1." in caplog.text
    assert "as-negative" in caplog.text.replace("_", "-")


def test_a_file_that_says_that_nothing_is_there_needs_no_flag(tmp_path):
    assert read_files(tmp_path, lines({"text": TEXT, "spans": []}, [TEXT, {"entities": []}])).documents == 2


def test_data_without_any_annotation_is_refused_with_the_flag(tmp_path):
    with pytest.raises(LongRNNError, match=r"no document has an annotation.*unannotated.as.negative"):
        read_files(tmp_path, lines(task()))
