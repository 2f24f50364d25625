"""Decoding in a thread, beside the device."""

import numpy as np
import pytest

from longrnn import Document
from longrnn.config import Reading
from longrnn.data.corpus import encode
from longrnn.data.encoders.alphabet import fit_alphabet
from longrnn.data.labels.bioes import Bioes
from longrnn.data.labels.rows import Rows
from longrnn.data.labels.tracks import Tracks
from longrnn.data.read import read_inputs
from longrnn.runtime.engine import Group
from longrnn.system.column import Column
from longrnn.tasks.tag import decoder
from longrnn.tasks.tag.results import documents_of
from longrnn.text.tokens import Tokens
from tests.searches import search_in_chunks
from tests.support import toy_text


@pytest.mark.parametrize(
    "scheme",
    [Tracks.of(Bioes(("A", "B"))), Tracks.of(Tokens()), Tracks.of(Rows(("A", "B")))],
    ids=lambda scheme: scheme.scheme.name,
)
def test_spans_that_are_decoded_in_a_thread_and_shared_out_are_those_of_each_document_alone(scheme, monkeypatch):
    def tagged(texts, rows, chunk):
        raw = read_inputs(map(Document, texts), Reading())
        corpus = encode(raw, fit_alphabet(raw, 1)[0], scheme, labelled=False)
        group = Group(0, np.array([len(text) for text in texts]), Column(np.float32, rows.shape[1:]), None)
        group.outputs.append(rows)
        decoding = decoder.Decoder(scheme)
        search_in_chunks(monkeypatch, chunk)
        documents = documents_of(group, decoding.span_batches(group, corpus), raw, iter(raw.ids), scheme.labels)
        return [[(*span[:4], round(span.score, 9)) for span in document.found()] for document in documents]

    lengths = [0, 300, 1, 0, 2, 555, 0]
    texts = [toy_text(length, length) for length in lengths]
    rows = -3 * np.random.default_rng(0).random((sum(lengths), len(scheme.classes)))
    parts = np.split(rows, np.cumsum(lengths)[:-1])
    alone = [tagged([text], part, 1024)[0] for text, part in zip(texts, parts, strict=True)]
    monkeypatch.setattr(decoder, "_RUNS_AT_ONCE", 9)
    monkeypatch.setattr(decoder, "_WORTH_A_THREAD", 0)
    assert tagged(texts, rows, 5) == tagged(texts, rows, 1024) == alone and len(alone[5]) > 50
