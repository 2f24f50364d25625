"""A document that is tagged while it comes."""

import functools
import io
import itertools
import json
import select
import subprocess
import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from flax import nnx

import longrnn
from longrnn import LongRNNError, Span
from longrnn.data.labels.bioes import Bioes
from longrnn.data.labels.tracks import Tracks
from longrnn.nn import Conv
from longrnn.runtime import live
from longrnn.system import spool
from longrnn.tasks.tag import live_decoder
from longrnn.tasks.tag.live_decoder import LiveDecoder
from tests import stored
from tests.networks import Small
from tests.stored import assert_same_spans, fields
from tests.support import reference_outputs, toy_text
from tests.tasks.test_serving import compilations

slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def small(monkeypatch):
    """One window, which compiles sooner, and which most pieces outgrow."""
    monkeypatch.setattr(live, "_NEW_STEPS", (48,))
    monkeypatch.setattr(live_decoder, "_CHUNK", 20)


class Doubled(Conv):
    """It overrides `__call__`, and so has no record of its blocks."""

    def __call__(self, inputs, *arguments, **options):
        return super().__call__(2 * inputs, *arguments, **options)


class WithoutBlocks(Small):
    def __init__(self, sizes, *, rngs, both_ways=False):
        super().__init__(sizes, rngs=rngs, both_ways=both_ways)
        self.conv = Doubled(5, 12, 5, causal=not both_ways, rngs=rngs)


class Centred(nnx.Module):
    """It reads two positions ahead, and no further."""

    def __init__(self, sizes, *, rngs):
        self.rest = Small(sizes, rngs=rngs, both_ways=False)
        self.rest.conv = Conv(5, 12, 5, rngs=rngs)

    def __call__(self, inputs, context):
        return self.rest(inputs, context)


FORWARD = {
    "n-grams": ("v1-ngrams", {"layers": 2}),
    "stride and CRF": ("v2-stride-crf", {"stride": 3}),
    "tokens": ("v1-tokens", {}),
    "columns with gaps and a stride": ("v2-columns", {}),
    "own": ("v1-tag", {"network": functools.partial(Small, both_ways=False), "stride": 2}),
    "rows with a cost": ("v1-rows", {"scheme": {"run_cost": 0.6, "brief": ((1, 0.1),)}}),
    "runs": ("v2-runs", {"seed": 3}),
    "tokens and CRF": ("v1-tokens", {"crf": True}),
    "tracks and CRF": ("v2-tracks", {"crf": True}),
    "imported": ("v1-imported", {}),
    "coding spans": ("v1-genes", {}),
    "own without blocks": ("v1-tag", {"network": WithoutBlocks}),
}
"""A seed is for weights that give many spans, and paths that merge."""
QUICK = 4


@pytest.fixture(scope="module")
def forward(tmp_path_factory):
    @functools.cache
    def made(kind):
        name, changes = FORWARD[kind]
        return stored.untrained(tmp_path_factory.mktemp("forward"), name, bidirectional=False, **changes)

    return made


def streamed(model, content, sizes, **options):
    """The spans, and how much had been fed when each came."""
    spans, times, at = [], [], 0
    with model.stream(**options) as stream:
        for size in itertools.cycle(sizes):
            found = stream.feed(content[at : at + size])
            at += size
            spans += found
            times += [min(at, len(content))] * len(found)
            if at >= len(content):
                break
    return spans + stream.close(), times


@pytest.mark.parametrize("kind", [pytest.param(k, marks=[slow] * (n >= QUICK)) for n, k in enumerate(FORWARD)])
def test_a_forward_model_gives_the_spans_of_a_whole_pass_however_the_input_is_cut(forward, kind):
    model, content = forward(kind), stored.content(FORWARD[kind][0], 401)
    whole = model.tag(content)
    assert len(whole) > 3
    for sizes in ([1, 2], [0, 16, 37, 5, 150], [401]):
        spans, times = streamed(model, content, sizes)
        assert fields(spans) == fields(whole) and len(times) > len(whole) / 2
        if not model._classifier.marginals:
            assert_same_spans(spans, whole)
    for length in (0, 1, 2):
        assert fields(streamed(model, content[:length], [1])[0]) == fields(model.tag(content[:length], window=64))


def test_a_blank_line_is_seen_across_pieces_as_far_as_in_a_whole_text(forward):
    model = forward("tokens")
    text = "".join("ab cde\n" + " " * blanks + "\nf" for blanks in (254, 255, 256, 257))
    assert_same_spans(streamed(model, text, [1, 7])[0], model.tag(text, window=64))


def test_a_stream_compiles_nothing_once_it_is_made(forward):
    model, text = forward("stride and CRF"), stored.content("v2-stride-crf", 401)
    model.stream()
    with compilations() as later:
        streamed(model, text, [1, 300, 7])
    assert later == []


def merged_before(scheme, rows):
    """Where the best paths into all states agree, by a textbook's Viterbi that keeps them whole."""
    paths = {0: (0.0, [])}
    for row in rows:
        options = [
            (paths[state][0] + score, [*paths[state][1], arc], int(scheme[0].automaton.enters[arc]))
            for arc, (state, score) in enumerate(zip(scheme[0].automaton.leaves.tolist(), row, strict=True))
            if state in paths
        ]
        paths = {state: (score, path) for score, path, state in sorted(options)}
        yield sum(len(set(arcs)) == 1 for arcs in zip(*(path for _, path in paths.values()), strict=True))


def test_each_span_comes_as_soon_as_the_paths_have_merged(forward):
    model, text = forward("n-grams"), stored.content("v1-ngrams", 401)
    spans, times = streamed(model, text, [1])
    merged = list(merged_before(Tracks.of(Bioes(tuple(model.labels))), np.log(model.probabilities(text))))
    assert times == [1 + np.searchsorted(merged, span.end) for span in spans if span.end <= merged[-1]]


def test_a_crfs_score_is_its_marginal_given_the_input_so_far(forward):
    """At the end that is all of it. Before, it is a mixture of what the possible ends would give."""
    model, text = forward("stride and CRF"), stored.content("v2-stride-crf", 401)
    whole = model.tag(text)
    spans, times = streamed(model, text, [401])
    assert_same_spans(spans[: len(spans) // 2], whole[: len(spans) // 2], 1e-4)
    assert_same_spans(streamed(model, text[:3], [3])[0], model.tag(text[:3], window=64))
    in_pieces = streamed(model, text, [100])[0]
    settled = [index for index, span in enumerate(whole) if 0 < span.start % 100 < span.end % 100 < 50]
    assert_same_spans([in_pieces[index] for index in settled], [whole[index] for index in settled], 1e-3)
    assert len(settled) > 10 and times


@pytest.mark.parametrize("tie", [False, True], ids=["an endless span", "paths that never merge"])
def test_memory_is_bounded_and_the_last_position_still_decides(monkeypatch, tie):
    monkeypatch.setattr(live_decoder, "_CHUNK", 2048)
    for name in ("MOST_IN_ONE", "_BUFFER_BYTES"):
        monkeypatch.setattr(spool, name, 1 << 16)
    scheme = Tracks.of(Bioes(("A", "B")))
    decoder = LiveDecoder(scheme, None)

    def add(names, count):
        decoder.add(np.float32([np.where(np.isin(scheme.classes, names), -0.5, -9)] * count), None)
        return [span[:3] for spans in decoder.spans(ended="O" in names) for span in spans.tolist()]

    assert add(["B-A", "B-B"], 1) == []
    tracemalloc.start()
    found = [add(["I-A", "I-B"] if tie else ["I-B"], 1000) for _ in range(100)]
    found += [add(["E-B"], 1), add(["O"], 1)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [span for spans in found for span in spans] == [(0, 100_002, 1)]
    assert peak < 1 << 20, "the outputs alone are 3.6 MB"


def test_a_model_that_reads_both_ways_waits_for_its_look_ahead_and_is_exact_within_it(model):
    text = toy_text(300)
    spans, times = streamed(model, text, [1, 9], lookahead=32)
    assert spans == model.tag(text) and len(times) > 20
    assert all(32 <= time - span.end < 32 + 20 for time, span in zip(times, spans, strict=False))
    assert_same_spans(streamed(model, text[:32], [5], lookahead=32)[0], model.tag(text[:32]))


def test_forward_states_are_exact_and_backward_ones_begin_at_the_end_of_what_has_come(tmp_path):
    model, text = stored.untrained(tmp_path, "v1-tag"), toy_text(200)
    network = live.LiveNetwork(model._live_program(7))
    inputs = model._corpus_of([longrnn.Document(text)]).inputs.read()
    given = 0
    for start, stop in itertools.pairwise([0, 5, 30, 31, 60, 90, 120, 140, 170, 200]):
        for rows in network.feed(inputs[start:stop]):
            np.testing.assert_allclose(np.exp(rows), reference_outputs(tmp_path, text[:stop])[1][given:-7], atol=1e-5)
            given += len(rows)
    assert given == 193
    np.testing.assert_allclose(np.exp(*network.close()), reference_outputs(tmp_path, text)[1][193:], atol=1e-5)


@slow
def test_a_look_ahead_that_covers_a_convolution_is_exact(tmp_path):
    model, text = stored.untrained(tmp_path, "v1-tag", Centred), toy_text(300)
    assert_same_spans(streamed(model, text, [1, 70], lookahead=2)[0], model.tag(text))
    assert streamed(model, text, [1], lookahead=1)[0] != model.tag(text)


@slow
def test_a_look_ahead_counts_positions_and_one_that_is_not_stated_is_named(caplog):
    model = stored.load("v2-stride-crf")
    assert [model.stream(lookahead=5).lookahead, model.stream().lookahead] == [6, 256]
    assert caplog.text.count("its stream is approximate. Each position waits for 256 more") == 1


def test_what_cannot_be_streamed_is_refused_with_the_reason(model, tmp_path):
    own = stored.untrained(tmp_path, "v1-tag", functools.partial(WithoutBlocks, both_ways=True))
    refused = {"tags words": stored.load("v2-word-tags"), "finds genes": stored.load("v2-unspliced-genes")}
    for reason, each in (refused | {"a layer of your own": own, "a language model": stored.load("v1-lm")}).items():
        with pytest.raises(LongRNNError, match=reason):
            each.stream()
    for lookahead in (-1, 1.5, "8", True):
        with pytest.raises(LongRNNError, match="lookahead is"):
            model.stream(lookahead=lookahead)
    with pytest.raises(LongRNNError, match="Try a smaller `lookahead`"):
        model.stream(lookahead=2**31 - 1)


def test_a_refused_piece_changes_nothing_and_a_closed_stream_takes_no_more(model):
    stream = model.stream(lookahead=32)
    assert stream.feed("ab 1") == []
    with pytest.raises(LongRNNError, match=r"fed a bytes.*incremental"):
        stream.feed(b"2")
    assert stream.feed("23 ") == []
    assert (stream.close(), stream.close()) == ([Span(3, 6, "NUM")], [])
    with pytest.raises(LongRNNError, match="is closed"):
        stream.feed("a")


def test_a_stream_that_was_interrupted_gives_nothing_more(model, monkeypatch):
    stream = model.stream(lookahead=32)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(LiveDecoder, "add", lambda *_: 1 / 0)
        stream.feed(toy_text(40))
    with pytest.raises(LongRNNError, match="was interrupted"):
        stream.close()


def test_rows_may_come_one_by_one_and_strange_ones_are_warned_of_once(forward, caplog):
    model = forward("columns with gaps and a stride")
    rows = np.nan_to_num(stored.content("v2-columns", 60))
    rows[[20, 21, 40], 1] = np.nan
    rows[[30, 50], 0] = 99
    stream = model.stream()
    for bad, message in (("1,2", "fed a str"), ([1, 2, 3], "2 are needed"), ([np.inf, 0], "must be finite")):
        with pytest.raises(LongRNNError, match=message):
            stream.feed(bad)
    spans = [span for row in rows for span in stream.feed(row)] + stream.close()
    gap, outlier = caplog.messages
    assert "'y' at row 20 of 'the stream'" in gap and "99, in 'x' at row 30 " in outlier
    assert_same_spans(spans, model.tag(rows, window=64))


class Pipe(io.RawIOBase):
    """Gives a few bytes at a time."""

    def __init__(self, data, size):
        self.pieces = (data[at : at + size] for at in range(0, len(data), size))

    def readable(self):
        return True

    def readinto(self, buffer):
        piece = next(self.pieces, b"")
        buffer[: len(piece)] = piece
        return len(piece)


@pytest.fixture
def piped(cli, monkeypatch):
    def run(model, data, *flags, size=1):
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BufferedReader(Pipe(data, size))))
        result = cli("tag", model.path, "-", "--stream", *flags)
        result.spans = [Span(**json.loads(line)) for line in result.out.splitlines()]
        return result

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_command_takes_characters_that_are_cut_between_reads(forward, piped, encoding):
    model, text = forward("n-grams"), "é€😀\r\n" + stored.content("v1-ngrams", 50)
    assert_same_spans(piped(model, text.encode(encoding)).spans, model.tag(text, window=64))


def table(rows, header="y;note;x\n", line="{1};é;{0}\r\n"):
    return (header + "".join(line.format(*row) for row in rows.tolist())).replace("nan", "")


@pytest.mark.parametrize(
    ("layout", "size"), [({}, 7), ({"header": "", "line": "{0},{1}\n"}, 999)], ids=["named", "bare"]
)
def test_the_command_takes_a_tables_rows(forward, piped, layout, size):
    model, rows = forward("columns with gaps and a stride"), stored.content("v2-columns", 60)
    rows[:, 0] = np.nan_to_num(rows[:, 0])
    text = table(rows, **layout) if layout else table(rows).replace(".", ",")
    assert_same_spans(piped(model, text.rstrip().encode(), size=size).spans, model.tag(rows, window=64))


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("x,y\n1,2\n\n3,oops\n", [], "standard input, line 4: the column 'y' has 'oops'"),
        ("x,z\n1,2\n", [], "has no column 'y'"),
        ("document,x,y\na,1,2\nb,1,2\n", [], "line 3: the document 'b' begins"),
        ("time,x,y\n" + "".join(f"{n},0,0\n" for n in range(1100)), [], "this has 1 rows a second"),
        ("some\nwords\n", [], "has no numbers"),
        ("", ["--format", "npy"], "--stream reads a delimited table"),
        ("", ["--to", "csv"], "Drop --to"),
        ("", ["--out", "a.jsonl"], "writes to standard output"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_the_command_refuses_what_it_would_misread(forward, piped, text, flags, message):
    result = piped(forward("columns with gaps and a stride"), text.encode(), *flags, size=max(4, len(text) // 9))
    assert result.status == 2 and message in result.err


def test_the_command_streams_a_file_of_plain_text_and_no_other(cli, trained, tmp_path):
    (tmp_path / "a.txt").write_text("ab 123 ")
    (tmp_path / "a.jsonl").write_text('{"text": "ab 123 "}')
    assert json.loads(cli("tag", trained, tmp_path / "a.txt", "--stream", "--lookahead", 32).out)["end"] == 6
    assert "is jsonl, and --stream reads plain text" in cli("tag", trained, tmp_path / "a.jsonl", "--stream").err
    assert "got 2 files" in cli("tag", trained, tmp_path, "--stream").err
    assert "--lookahead is for --stream" in cli("tag", trained, tmp_path / "a.txt", "--lookahead", 32).err


@slow
def test_a_span_comes_out_of_a_pipe_that_is_still_open(trained):
    command = [sys.executable, "-m", "longrnn", "tag", trained, "-", "--stream", "--lookahead", "4"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b"ab 123 cd ef ab cd ")
        assert select.select([process.stdout], [], [], 300)[0]
        assert json.loads(process.stdout.readline())["label"] == "NUM"
        rest, _ = process.communicate(b"Xab ")
    assert (json.loads(rest)["start"], process.returncode) == (19, 0)
