"""Spans that overlap, from reading to every output."""

import functools
import json
import re

import jax
import numpy as np
import pytest

import longrnn
from longrnn import Document, LongRNNError, Span
from longrnn.config import Config, Reading
from longrnn.data.dataset import Dataset
from longrnn.data.labels.bioes import Bioes
from longrnn.data.labels.tracks import Tracks
from longrnn.data.read import read_labelled
from longrnn.kernels import choice
from longrnn.nn.crf import crf_of
from longrnn.runtime import marginals
from longrnn.runtime.engine import Group
from longrnn.runtime.searcher import Source
from longrnn.storage.description import describe, restore
from longrnn.system.column import Column, DerivedColumn
from longrnn.tasks.tag import tracks
from longrnn.tasks.tag.decoder import Decoder
from longrnn.tasks.tag.span_search import SpanSearch
from tests.searches import chunks_of, marks_for
from tests.support import TINY, contents, read_files, toy_documents, write_jsonl

KEEP = Reading.of(overlaps="keep")


def nested(count, seed=0):
    """A quotation holds a shorter one and a word, which also has a second label."""
    for document in toy_documents(count, seed):
        quotes = [span for span in document.spans if span.label == "QUOTE"]
        inner = [Span(s.start + 1, s.end, "QUOTE") for s in quotes]
        inner += [Span(s.start, s.end, "WORD") for s in document.spans if s.label == "NAME"]
        yield Document(document.content, [*document.spans, *inner], id=document.id)


def tangled(seed):
    rng = np.random.default_rng(seed)
    for length in (40, 1, 25):
        edges = np.sort(rng.integers(length, size=(12, 2)), 1) + np.array([0, 1])
        yield Document("x" * length, [Span(*pair, str(rng.choice(list("ABC")))) for pair in edges.tolist()])


def prepared(raw, valid=None):
    return Dataset.prepare(raw, valid, Config.of({"valid_fraction": 0}))


def perfect(corpus, scheme):
    rows = np.full((corpus.positions, len(scheme.classes)), -20.0)
    np.put_along_axis(rows, corpus.targets.read().astype(int), 0, 1)
    column = Column(np.float32, rows.shape[1:])
    column.append(rows)
    return Group(0, np.diff(corpus.offsets.read()), column, None)


@pytest.mark.parametrize("seed", range(2))
def test_any_spans_survive_reading_the_tracks_and_decoding(seed, monkeypatch):
    monkeypatch.setattr(tracks, "_CELLS_AT_ONCE", 40)
    documents = list(tangled(seed))
    raw = read_labelled(documents, KEEP)
    assert [set(spans) for _, spans in contents(raw)] == [set(document.spans) for document in documents]
    data = prepared(raw)
    about, arrays = describe(data.encoder, data.scheme)
    assert restore(json.loads(json.dumps(about)), arrays)[1] == data.scheme
    decoder = Decoder(data.scheme)
    found = np.concatenate(list(decoder.span_batches(perfect(data.train, data.scheme), data.train)))
    assert (np.diff(found["end"]) >= 0).all() and len(found) == raw.spans
    result = decoder.score([perfect(data.train, data.scheme)], data.train).result()
    assert (result["f1"], result["accuracy"], result["position_macro_f1"], result["loss"]) == (1, 1, 1, 0)


def test_scores_are_against_the_gold_as_given_even_where_no_track_can_hold_it():
    train = Document("x" * 9, [Span(0, 9, "A"), Span(2, 4, "B")])
    valid = Document("x" * 9, [Span(0, 9, "A"), Span(5, 9, "A"), Span(2, 4, "B"), Span(3, 4, "C")])
    data = prepared(read_labelled([train], KEEP), read_labelled([valid], KEEP))
    result = Decoder(data.scheme).score([perfect(data.valid, data.scheme)], data.valid).result()
    assert (result["gold_spans"], result["precision"], result["recall"]) == (4, 1, 0.5)
    assert result["accuracy"] == 4 / 9 and result["labels"]["A"]["positions"] == 9


def test_tracks_in_loops_give_the_paths_and_the_marginals_that_they_give_without(monkeypatch):
    scheme = Tracks.of(Bioes(("A",)), Bioes(("B", "C")), Bioes(("D",)))
    rows = np.float32(np.random.default_rng(0).normal(size=(150, len(scheme.classes))))
    gold = DerivedColumn.of(np.tile([1, 7, 15], (150, 1)))
    source = Source(DerivedColumn.of(rows), lambda start, stop: marks_for(6, [0, 70], 150)[start:stop], gold)

    def found(search):
        chunks = chunks_of(search, source, 50)
        for each in map(chunks.found, chunks.decided(search.fresh())):
            yield np.asarray(each.of_gold)
            for path in each.paths:
                yield from (path.fetched_runs(), path.classes, path.weights)

    def log_marginals():
        made = marginals.Marginals(crf_of(scheme.automata, "auto"), len(scheme.classes))
        return made.of_stream(source._replace(gold=None), made.searcher.fresh).read()

    search = SpanSearch.of(scheme, crf=True, constrained=False)
    for ours, theirs in zip(found(search.looped()), found(search), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4)
    expected = log_marginals()
    monkeypatch.setattr(marginals, "MOST_UNROLLED", 2)
    np.testing.assert_allclose(log_marginals(), expected, atol=1e-5)


def test_the_decoders_program_does_not_grow_with_the_tracks():
    """With code for each of 60 tracks, compiling it took 250 MiB."""

    def operations(count):
        scheme = Tracks.of(*(Bioes((str(number),)) for number in range(count)))
        search = Decoder(scheme).searcher(crf=True, constrained=False)._search
        chunk = (
            np.zeros((4, search.classes), np.float32),
            np.zeros(4, np.int16),
            search.fresh(),
            np.zeros((4, count), int),
        )
        return len(jax.make_jaxpr(functools.partial(search.whole, choice.host_trellis()))(*chunk).eqns)

    assert operations(60) == operations(10)


def test_a_refusal_suggests_keeping_them():
    with pytest.raises(LongRNNError, match=r'overlap\. Learn both with overlaps="keep"'):
        read_labelled(nested(20), Reading())
    with pytest.raises(LongRNNError, match="more than the 64 levels"):
        read_labelled([Document("x" * 99, [Span(0, end, "A") for end in range(1, 99)])], KEEP)


def test_several_types_of_feature_are_all_kept_on_both_strands(tmp_path):
    rows = [("gene", 3, 40), ("mRNA", 3, 40), ("CDS", 6, 14), ("CDS", 20, 31)]
    gff = "".join(f"a\tx\t{kind}\t{start}\t{end}\t.\t+\t.\tParent=m\n" for kind, start, end in rows)
    raw = read_files(tmp_path, {"a.fa": ">a\n" + "ACGTT" * 10, "a.gff3": gff}, gff_type=("gene", "mRNA", "CDS"))
    data = prepared(raw)
    result = Decoder(data.scheme).score([perfect(data.train, data.scheme)], data.train).result()
    assert raw.spans == 4 and len(data.scheme) == 3 and (result["predicted_spans"], result["f1"]) == (8, 1)


def test_nested_spans_are_learned_written_and_read_back(tmp_path, cli):
    run, data = tmp_path / "run", write_jsonl(tmp_path / "a.jsonl", list(nested(30, 1)))
    settings = TINY | {"overlaps": "keep", "lr": 0.03, "batch_size": 8, "quiet": True, "crf": True, "stride": 2}
    model = longrnn.train(nested(300), run, steps=300, **settings)
    assert model.scores["f1"] > 0.9 and json.loads(cli("eval", run, data, "--json").out)["f1"] > 0.9
    expected = {Span(0, 7, "QUOTE"), Span(1, 7, "QUOTE"), Span(8, 11, "NAME"), Span(8, 11, "WORD")}
    assert set(model.tag("<ab ab> Xab ")) == expected
    np.testing.assert_allclose(model.probabilities("ab").sum(1), 2, atol=1e-5)
    model.tag_files(data, tmp_path / "b.jsonl")
    assert model.evaluate(tmp_path / "b.jsonl")["f1"] == 1
    count = model.evaluate(data)["predicted_spans"]
    assert len(cli("tag", run, data, "--to", "bed").out.splitlines()) == count
    page = cli("tag", run, data, "--to", "html").out
    titles = (set(re.findall(r'title="(\w+ \d+-\d+):', part)) for part in page.split("<h2>"))
    assert sum(map(len, titles)) == count and "</span></span>" in page
    assert "cannot hold this model's results" in cli("tag", run, data, "--to", "conll").err
