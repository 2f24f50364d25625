"""Made-up sentences with spans, and the files that hold them in each form."""

import csv
import io
import itertools
import json
from typing import NamedTuple

from longrnn import Span

WORDS = ["Ada", "met", "the", "Zoë", "Köln", "\U0001f6b2", "北京", "#tag", "1999", ",", '"', "l'eau", "O", "a\\b"]
LABELS = ["NAME", "NUM", "QUOTE"]
CODECS = {"code-points": ("utf-32-le", 4), "utf-16": ("utf-16-le", 2), "bytes": ("utf-8", 1)}


class Sentence(NamedTuple):
    words: list[str]
    runs: list[tuple[int, int, str]]
    """Each span's first word, the word after its last, and its label. They are in no order."""

    @property
    def text(self):
        return " ".join(self.words)

    @property
    def spans(self):
        return [Span(*triple) for triple in sorted(self.triples())]

    def triples(self, unit="code-points"):
        codec, width = CODECS[unit]
        ends = [len(" ".join(self.words[:count]).encode(codec)) // width for count in range(len(self.words) + 1)]
        return [[ends[first] + bool(first), ends[stop], label] for first, stop, label in self.runs]

    def quotes(self, unit):
        """Each span's start, end, label and text."""
        pairs = zip(self.triples(unit), self.runs, strict=True)
        return [(*triple, " ".join(self.words[first:stop])) for triple, (first, stop, _) in pairs]

    def objects(self, unit, start="start", end="end"):
        return [{start: a, end: b, "label": label} for a, b, label in self.triples(unit)]

    def regions(self, unit):
        return [{"start": a, "end": b, "labels": [label], "text": text} for a, b, label, text in self.quotes(unit)]

    def tags(self, prefixes="BIIB"):
        """`prefixes` are those of a span's first word, an inner one, its last, and its only one."""
        tags = ["O"] * len(self.words)
        for first, stop, label in self.runs:
            own = prefixes[3] if stop == first + 1 else prefixes[0] + prefixes[1] * (stop - first - 2) + prefixes[2]
            tags[first:stop] = [f"{prefix}-{label}" for prefix in own]
        return tags


def sentences(rng, count=12):
    """Each has a span, since some tools cannot say that a text has none."""
    made = []
    for _ in range(count):
        words = ["Then", *rng.choices(WORDS, k=rng.randint(3, 12)), "it", "was", "over", "for", "them", "all", "."]
        edges = sorted(rng.sample(range(len(words) - 6), rng.randint(2, 4)))
        runs = [(first, stop, rng.choice(LABELS)) for first, stop in itertools.pairwise(edges)]
        made.append(Sentence(words, rng.sample(runs, rng.randint(1, len(runs)))))
    return made


def json_lines(record):
    return lambda data, unit: {"a.jsonl": "".join(json.dumps(record(each, unit)) + "\n" for each in data)}


def json_array(record):
    return lambda data, unit: {
        "a.json": json.dumps([record(each, unit) for each in data], indent=1, ensure_ascii=False)
    }


def task(each, unit):
    results = [{"type": "labels", "value": region} for region in each.regions(unit)]
    return {"data": {"text": each.text}, "annotations": [{"result": results}]}


def label_studio_csv(data, unit):
    rows = ([n, 1, n, json.dumps(each.regions(unit)), each.text] for n, each in enumerate(data, 1))
    header = ["annotation_id", "annotator", "id", "label", "text"]
    csv.writer(file := io.StringIO(), lineterminator="\n").writerows([header, *rows])
    return {"a.csv": file.getvalue()}


def brat(data, unit):
    files = {}
    for number, each in enumerate(data):
        lines = (f"T{n}\t{label} {a} {b}\t{text}\n" for n, (a, b, label, text) in enumerate(each.quotes(unit), 1))
        files |= {f"{number:02}.txt": each.text, f"{number:02}.ann": "".join(lines)}
    return files


def pubtator(data, unit):
    lines = []
    for n, each in enumerate(data):
        lines += [f"{n}|t|{each.words[0]}", f"{n}|a|{' '.join(each.words[1:])}"]
        lines += [*(f"{n}\t{a}\t{b}\t{text}\t{label}" for a, b, label, text in each.quotes(unit)), ""]
    return {"a.txt": "\n".join(lines)}


def conll(name, line, prefixes):
    def sentence(each):
        rows = enumerate(zip(each.words, each.tags(prefixes), strict=True), 1)
        return "".join(line.format(n=n, word=word, tag=tag) for n, (word, tag) in rows) + "\n"

    return lambda data, unit: {name: "".join(map(sentence, data))}


BARE = {
    "own": json_lines(lambda each, unit: {"text": each.text, "spans": each.objects(unit)}),
    "own, in an array": json_array(lambda each, unit: {"spans": each.triples(unit), "text": each.text}),
    "Prodigy": json_lines(lambda each, unit: {"text": each.text, "spans": each.objects(unit), "answer": "accept"}),
    "doccano": json_lines(lambda each, unit: {"text": each.text, "label": each.triples(unit)}),
    "doccano's entities": json_lines(
        lambda each, unit: {"text": each.text, "entities": each.objects(unit, "start_offset", "end_offset")}
    ),
    "spaCy's pairs": json_array(lambda each, unit: [each.text, {"entities": each.triples(unit)}]),
    "spaCy's Doc": json_lines(lambda each, unit: {"text": each.text, "ents": each.objects(unit)}),
}
"""The forms whose offsets nothing confirms."""
QUOTING = {
    "Label Studio": json_array(task),
    "JSON-MIN": json_array(
        lambda each, unit: {"text": each.text, "annotation_id": 1, "annotator": 1, "ner": each.regions(unit)}
    ),
    "Label Studio's CSV": label_studio_csv,
    "brat": brat,
    "PubTator": pubtator,
}
TAGGED = {
    "CoNLL": conll("a.conll", "{word}\t{tag}\n", "BIIB"),
    "CoNLL-2003": conll("a.txt", "{word} NN B-NP {tag}\n", "BIES"),
    "numbered columns": conll("a.tsv", "{n}\t{word}\t{tag}\n", "BILU"),
    "token records": json_lines(lambda each, _: {"tokens": each.words, "ner_tags": each.tags()}),
}
FORMS = BARE | QUOTING | TAGGED
