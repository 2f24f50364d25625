"""The same texts and spans give the same corpus, in every form and however it is saved."""

import json
import random

import pytest

from longrnn import Document, LongRNNError
from longrnn.config import Reading
from longrnn.data.read import read_labelled
from tests.support import contents, read_files, write_files
from tests.text import forms
from tests.text.forms import BARE, CODECS, FORMS, QUOTING

SAVINGS = [
    ("\n", "", "utf-8", None),
    ("\r\n", "\ufeff", "utf-8", None),
    ("\r\n", "\ufeff", "utf-16-le", None),
    ("\n", "\ufeff", "utf-16-be", None),
    ("\r", "", "utf-16-le", "utf-16-le"),
    ("\r\n", "", "gb18030", "gb18030"),
]
"""A line end, a byte-order mark, an encoding, and what --encoding says."""


def expected(data):
    return [(each.text, each.spans) for each in data]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("unit", CODECS)
def test_every_form_gives_the_same_corpus(tmp_path, caplog, form, unit):
    rng = random.Random(form + unit)
    offsets = unit if form in BARE and unit != "code-points" else None
    for end, mark, saved_as, encoding in SAVINGS:
        data = forms.sentences(rng)
        files = {
            name: (mark + text.replace("\n", end)).encode(saved_as) for name, text in FORMS[form](data, unit).items()
        }
        raw = read_files(tmp_path, files, offsets=offsets, encoding=encoding)
        assert contents(raw) == expected(data)
        assert raw.identity() == read_labelled([Document(*each) for each in expected(data)], Reading()).identity()
    assert not caplog.text


@pytest.mark.parametrize("prefixes", ["BIIB", "BIES", "BMES", "BILU"])
def test_lists_of_tokens_give_it_too(prefixes):
    data = forms.sentences(random.Random(prefixes))
    documents = (Document(each.words, target=each.tags(prefixes)) for each in data)
    assert contents(read_labelled(documents, Reading())) == expected(data)


@pytest.mark.parametrize("form", BARE)
@pytest.mark.parametrize("unit", ["utf-16", "bytes"])
def test_another_unit_is_never_read_as_code_points(tmp_path, form, unit):
    with pytest.raises(LongRNNError, match=f"offsets.*{unit}"):
        read_files(tmp_path, FORMS[form](forms.sentences(random.Random(form + unit), 30), unit))


def test_the_command_scores_every_form_alike(cli, trained, tmp_path_factory):
    data = forms.sentences(random.Random(0))
    scores = []
    for form, files in FORMS.items():
        folder = tmp_path_factory.mktemp("form")
        write_files(folder, files(data, "utf-16" if form in QUOTING else "code-points"))
        result = json.loads(cli("eval", trained, folder, "--json").out)
        scores.append((result["positions"], round(result["loss"], 5)))
    assert set(scores) == {(sum(len(each.text) for each in data), scores[0][1])}
