"""Reading words and their tags: CoNLL columns, a column of CoNLL-U, and lists of tokens."""

import numpy as np
import pytest

from longrnn import Document, LongRNNError, Span
from longrnn.config import Reading, Remembered
from longrnn.data.corpus import encode
from longrnn.data.encoders.alphabet import fit_alphabet
from longrnn.data.labels import spacing
from longrnn.data.labels.bioes import Bioes
from longrnn.data.labels.tracks import Tracks
from longrnn.data.read import read_inputs, read_labelled
from longrnn.files import token_lists
from tests.support import contents, read_files, write_files

WORDS = ["Oskar", "joined", "Norvik", "Rowers", "in", "1999", "."]
ENTITIES = ["B-PER", "O", "B-ORG", "I-ORG", "O", "O", "O"]
INNER = ["O", "O", "B-LOC", "O", "O", "O", "O"]
PARTS = ["NNP", "VBD", "NNP", "NNPS", "IN", "CD", "."]
CHUNKS = ["B-NP", "B-VP", "B-NP", "I-NP", "B-PP", "B-NP", "O"]
TEXT = " ".join(WORDS)
FOUND = [("Oskar", "PER"), ("Norvik Rowers", "ORG")]
CHINESE = "王 B-PER\n青 I-PER\n看 O\nN B-ORG\nB I-ORG\nA I-ORG\n和 O\nNew B-LOC\nYork I-LOC\n的 O\n花 O\n。 O\n\n"
TREEBANK = """\
# newdoc id = first
# text = Va al mar
1\tVa\tir\tVERB\t_\t_\t0\troot\t_\t_
2-3\tal\t_\t_\t_\t_\t_\t_\t_\t_
2\ta\ta\tADP\t_\t_\t4\tcase\t_\t_
3\tel\tel\tDET\t_\tDefinite=Def|Number=Sing\t4\tdet\t_\t_
3.1\tva\tir\tAUX\t_\t_\t_\t_\t1:conj\t_
4\tmar\tmar\t_\t_\t_\t1\tobl\t_\tNote=x

1\tNueva York\t_\tPROPN\t_\t_\t0\troot\t_\t_

# newdoc id = second
1\tNo\tno\tINTJ\t_\t_\t0\troot\t_\t_

"""


def columns(line, before="", head=""):
    """Three sentences, whose lines are `line` with its fields filled in."""
    fields = zip(WORDS, ENTITIES, INNER, PARTS, CHUNKS, strict=True)
    rows = [line.format(n=n, word=w, ner=e, inner=i, pos=p, chunk=c) for n, (w, e, i, p, c) in enumerate(fields, 1)]
    return head + (before + "\n".join(rows) + "\n\n") * 3


def slices(raw):
    return [(text, [(text[s.start : s.end], s.label) for s in spans]) for text, spans in contents(raw)]


def pieces(raw, ranges):
    text = "".join(raw.read(0, raw.positions))
    return [text[start:end] for start, end in ranges.read().tolist()]


LAYOUTS = {
    "numbered": (columns("{n}\t{word}\t{ner}"), {}),
    "GermEval": (columns("{n}\t{word}\t{ner}\t{inner}", "#\thttp://a.example\t[2009-10-17]\n"), {"label_column": 2}),
    "Universal NER": (columns("{n}\t{word}\t{ner}\t-\tann", "# sent_id = 1\n# text = Vitamin B-12\n"), {}),
    "CoNLL-2003": (columns("{word} {pos} {chunk} {ner}", "-DOCSTART- -X- -X- O\n\n"), {}),
    "tags first": (columns("{ner}\t{word}"), {}),
    "parts of speech first": (columns("{pos}\t{word}\t{ner}"), {}),
    "ids": (columns("news/a 0 {n} {word} {pos} {ner}"), {}),
    "offsets": (columns("1-{n}\t{n}0-{n}5\t{word}\t{ner}"), {}),
    "header": (columns("{n}\t{word}\t{ner}", head="ID\tToken\tNER\n"), {}),
    "named columns": (
        columns("x{word}\t{word}\t{ner}\t{inner}", head="Lemma\tWort\tAussen\tInnen\n"),
        {"token_column": "wort", "label_column": "aussen"},
    ),
    "declared columns": (
        columns("{n}\t{word}\t{ner}\t{inner}", head="# global.columns = ID FORM NE INNER\n"),
        {"label_column": "ne"},
    ),
    "numbered token column": (columns("x{word} {word} {ner}"), {"token_column": 1}),
    "empty last column": (columns("{word}\t{ner}\t"), {}),
}


@pytest.mark.parametrize("name", ["a.conll", "a.tsv", "a.txt"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_words_and_the_entities(tmp_path, layout, name):
    content, reading = LAYOUTS[layout]
    raw = read_files(tmp_path, {name: content}, **reading)
    assert slices(raw) == [(TEXT, FOUND)] * 3
    for corpus in (raw, read_inputs(tmp_path / name, Reading.of(**reading))):
        assert pieces(corpus, corpus.words) == WORDS * 3


def test_chunks_are_the_tags_where_no_entities_follow(tmp_path):
    raw = read_files(tmp_path, {"a.txt": columns("{word} {pos} {chunk}")})
    assert raw.labels == ["NP", "VP", "PP"]


@pytest.mark.parametrize(
    ("content", "reading"),
    [
        (columns("{word} {pos}"), {}),
        (columns("{n}\t{word}\t{pos}", "# text = x\n"), {}),
        (columns("{word}\t{pos}", head="word\tpos\n"), {}),
        (columns("{word} {pos} {chunk} {ner}"), {"label_column": 1}),
        (columns("{pos}\t{word}"), {"label_column": 0}),
        (columns("{pos}\t{word}"), {}),
        (columns("{word}\t\t{pos}"), {}),
    ],
)
def test_plain_tags_are_a_span_for_each_word(tmp_path, content, reading):
    raw = read_files(tmp_path, {"a.tsv": content}, **reading)
    assert raw.scheme == "word_tags"
    assert slices(raw) == [(TEXT, list(zip(WORDS, PARTS, strict=True)))] * 3


def test_a_hash_with_a_plain_tag_is_a_word_and_a_missing_tag_is_a_gap(tmp_path):
    raw = read_files(tmp_path, {"a.conll": "# a note\n#\tSYM\na\t_\nb\t\nc\tO\nd\tX\ne\tX\n\nf\t_\n"})
    assert slices(raw) == [("# a b c d e", [("#", "SYM"), ("d", "X"), ("e", "X")])]
    assert (pieces(raw, raw.unlabelled_ranges), raw.unlabelled) == (["a", " b"], 1)


def test_nested_columns_give_all_spans_or_ask_for_a_choice(tmp_path):
    files = {"a.tsv": columns("{n}\t{word}\t{ner}\t{inner}")}
    with pytest.raises(LongRNNError, match=r"columns 2 and 3.*overlaps.*label_column"):
        read_files(tmp_path, files)
    assert sorted(slices(read_files(tmp_path, files, overlaps="keep"))[0][1]) == sorted([*FOUND, ("Norvik", "LOC")])


def test_label_studios_export_keeps_the_spaces_of_its_labels(tmp_path):
    raw = read_files(tmp_path, {"a.conll": "-DOCSTART- -X- O\nAda -X- _ B-Rider name\nran -X- _ O\n"})
    assert slices(raw) == [("Ada ran", [("Ada", "Rider name")])]


@pytest.mark.parametrize(
    ("content", "reading", "message"),
    [
        (columns("{n}\t{ner}"), {}, "no column looks like words.*token_column"),
        (columns("{n}\t{ner}\t{inner}"), {}, "no column looks like words"),
        (columns('{n}\t"{word}"\t"{pos}"'), {}, "in quotation marks"),
        (columns("{n}\t{word}"), {}, "no column looks like tags"),
        (columns("{word}\t{pos}\t{pos}X"), {}, "several columns may be the tags"),
        (columns("{word} {chunk} {pos}"), {}, "several columns may be the tags"),
        (columns("{n}\t{word}\t{ner}"), {"label_column": 7}, "no column '7'.*1 'Oskar'"),
        (columns("{n}\t{word}\t{ner}"), {"label_column": 1}, "no column looks like words"),
        (columns("{n}\t{word}\t{ner}"), {"token_column": 3}, "none of its columns"),
        (columns("{word} {ner}").replace("I-ORG", "ORG", 1), {}, "line 4: the tag is 'ORG'"),
        (columns("{word} {ner}").replace(" O\n", " 0\n"), {}, "line 2: the tag is '0'"),
        (
            "".join(f"{'noun' if n % 2 else 'verb'} {chr(97 + n % 26)}x\n" for n in range(60)),
            {},
            "more varied",
        ),
    ],
)
def test_columns_that_leave_a_doubt_are_refused(tmp_path, content, reading, message):
    with pytest.raises(LongRNNError, match=message):
        read_files(tmp_path, {"a.conll": content}, **reading)


@pytest.mark.parametrize(
    "text", ["Dear Ada\nthank you\nyours Bob\n", "1 apples\n2 pears\n3 figs\n", "db OK\nweb DOWN\n"]
)
def test_short_lines_of_prose_are_not_taken_for_columns(tmp_path, text):
    assert read_inputs(write_files(tmp_path, {"a.txt": text}), Reading()).formats == ["text"]


def test_characters_of_a_script_without_spaces_are_joined_and_spans_may_end_at_each(tmp_path):
    raw = read_files(tmp_path, {"a.bio": CHINESE})
    assert slices(raw) == [("王青看NBA和New York的花。", [("王青", "PER"), ("NBA", "ORG"), ("New York", "LOC")])]
    corpus = encode(raw, fit_alphabet(raw, 1)[0], Tracks.of(Bioes(tuple(raw.labels))))
    word = [spacing.FIRST, spacing.INNER, spacing.INNER, spacing.LAST]
    assert (
        corpus.spacing.read().tolist()
        == [spacing.ONLY] * 7 + [*word[:2], word[3], spacing.BLANK, *word] + [spacing.ONLY] * 3
    )
    assert slices(read_files(tmp_path, {"a.bio": "王青 B-PER\n看 O\n"}))[0][0] == "王青 看"


@pytest.mark.parametrize("column", ["upos", "UPOS", 3])
def test_each_syntactic_word_of_a_treebank_gets_its_tag(tmp_path, column):
    raw = read_files(tmp_path, {"a.conllu": TREEBANK}, label_column=column)
    tags = [("Va", "VERB"), ("a", "ADP"), ("el", "DET"), ("Nueva York", "PROPN")]
    assert slices(raw) == [("Va a el mar\nNueva York", tags), ("No", [("No", "INTJ")])]
    assert pieces(raw, raw.words) == ["Va", "a", "el", "mar", "Nueva York", "No"]
    assert (raw.scheme, pieces(raw, raw.unlabelled_ranges)) == ("word_tags", ["mar"])


def test_a_treebanks_other_columns(tmp_path):
    files = {"a.conllu": TREEBANK}
    features = read_files(tmp_path, files, label_column="feats")
    assert (slices(features)[0][1], len(features.unlabelled_ranges)) == ([("el", "Definite=Def|Number=Sing")], 0)
    tokens = read_files(tmp_path, files)
    assert pieces(tokens, tokens.words) == ["Va", "al", "mar", "Nueva York", "No"]
    for column in ("head", 1, "pos"):
        with pytest.raises(LongRNNError, match=r"must be one of .*upos \(3\)"):
            read_files(tmp_path, files, label_column=column)
    with pytest.raises(LongRNNError, match="label_column"):
        read_labelled(tmp_path / "a.conllu", Reading(), "word_tags")


@pytest.mark.parametrize(
    ("tags", "plain"),
    [
        ("O O O", False),
        ("O BPER O", False),
        ("B-PER I-PER PER LOC ORG", False),
        ("0 0 0 B-PER", False),
        ("S-PER O X", False),
        ("I", True),
        ("NP VP NP O", True),
        ("-LRB- NN -RRB-", True),
        ("S_X N", True),
        ("b-------- n-s---fa- v3spia--- u-------- p-s---ma-", True),
    ],
)
def test_plain_tags_are_told_from_prefixed_ones(tags, plain):
    assert token_lists.are_plain(tags.split()) == plain


def test_lists_of_tokens_take_tags_or_spans():
    tokens = ["Né", "New York", "ran"]
    expected = [("Né New York ran", [("Né New York", "X")])]
    for document in (
        Document(tokens, target=["B-X", "I-X", "O"]),
        Document(np.array(tokens), target=np.array(["B-X", "E-X", "O"])),
        Document(tuple(tokens), [Span(0, 11, "X")]),
    ):
        raw = read_labelled(document, Reading())
        assert (slices(raw), pieces(raw, raw.words), raw.scheme) == (expected, tokens, "bioes")


def test_the_kind_of_tags_is_decided_for_all_documents_even_from_a_generator_that_reuses_its_lists():
    def documents():
        tokens = []
        tags = []
        for each in ([], ["O"], ["S_X"], ["NOUN", None, "VERB"], ["O", "NOUN"], [None]):
            tokens[:] = "abc"[: len(each)]
            tags[:] = each
            yield Document(tokens, target=tags)

    raw = read_labelled(documents(), Reading())
    found = [spans for _, spans in slices(raw)]
    assert found == [[], [], [("a", "S_X")], [("a", "NOUN"), ("c", "VERB")], [("b", "NOUN")]]
    assert (raw.scheme, raw.unlabelled, pieces(raw, raw.unlabelled_ranges)) == ("word_tags", 1, ["b"])


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (Document(["a", ""], target=["O", "O"]), "token 1, counted from 0, is ''"),
        (Document(["a", 3], []), "token 1, counted from 0, is 3"),
        (Document(["a", "b"], target=["O"]), "2 tokens and 1 tags"),
        (Document(["a", "b"], target="OO"), "a list with a tag for each token"),
        (Document(["a", "b"], target=[0, 1]), "the classes' names"),
        (Document(["a"], [], target=["O"]), "both spans and a target"),
        (Document(["a", "b"], target=["O", "PER"]), "token 1: the tag is 'PER'"),
    ],
)
def test_a_fault_in_a_list_of_tokens_is_named(document, message):
    with pytest.raises(LongRNNError, match=f"document 2.*{message}"):
        read_labelled([Document(["a"], target=["B-PER"]), document], Reading())


def test_a_file_of_only_o_goes_with_either_kind_but_the_kinds_do_not_mix(tmp_path):
    plain = {"b.conll": columns("{word} {pos}")}
    assert read_files(tmp_path, {"a.conll": "a O\n"} | plain | {"c.conll": "a O\n"}).scheme == "word_tags"
    with pytest.raises(LongRNNError, match=r"b\.conll has a tag for each word, but .*a\.conll has spans"):
        read_files(tmp_path, {"a.conll": "a B-X\n"} | plain)


def test_the_tag_of_a_blank_token_does_not_become_a_word(tmp_path):
    with pytest.raises(LongRNNError, match=r"line 2: .*has no token"):
        read_inputs(write_files(tmp_path, {"a.conll": "a\tO\n \tO\nb\tO\n"}), Reading())


def test_a_span_runs_across_the_parts_of_a_long_sentence(tmp_path):
    raw = read_files(tmp_path, {"a.conll": "x O\nx B-A\n" + "x I-A\n" * 12_000})
    assert contents(raw)[0][1] == [Span(2, raw.positions, "A")]


@pytest.mark.parametrize("layout", ["{word}\t{ner}", "{word} {pos}", "{n}\t{word}\t{ner}\t{inner}", "{word}"])
def test_ordinary_lines_are_read_at_once_as_others_are_one_by_one(tmp_path, layout):
    """A blank before a line takes it out of the runs that are matched at once."""
    content = columns(layout, "-DOCSTART- O\n\n# a comment\n").replace("in", "#in").replace("1999", "19\xa099") * 20
    rng = np.random.default_rng(0)
    some = "\n".join(" " * rng.integers(2) + line for line in content.split("\n"))

    def everything(content):
        paths = write_files(tmp_path, {"a.conll": content})
        raws = [read_inputs(paths, Reading())]
        if layout != "{word}":
            raws.append(read_labelled(paths, Reading.of(overlaps="keep")))
        return [(contents(raw), pieces(raw, raw.words), list(raw.ids)) for raw in raws]

    assert everything(content) == everything(some) == everything(" " + content.replace("\n", "\n "))
    assert everything(content)[0][0] == [("Oskar jo#ined Norvik Rowers #in 19\xa099 .", [])] * 60


def test_a_column_that_a_model_remembers_need_not_be_among_two(tmp_path):
    files = {"a.conll": columns("{word} {ner}")}
    assert slices(read_files(tmp_path, files, label_column=Remembered("3"))) == [(TEXT, FOUND)] * 3
    with pytest.raises(LongRNNError, match="no column 'upos'"):
        read_files(tmp_path, files, label_column="upos")
