"""The wing for text: CoNLL, treebanks, brat and annotation tools; taggers of words; translation."""

from longrnn.builtin import LABEL_SETTINGS
from longrnn.text.settings import Pairs, TextReading
from longrnn.wing import FileFormat, Metric, TaskEntry, Wing, Writer

_CONLL = ".conll .conll03 .iob .iob2 .bio .bioes .bmes"

BRAT = FileFormat("brat", read="longrnn.files.plain_text:read")
"""Its labels come from the intake, which pairs the files."""

WING = Wing(
    formats=(
        BRAT,
        FileFormat("label-studio-csv", read="longrnn.text.formats.label_studio_csv:read"),
        FileFormat("pubtator", ".pubtator", "longrnn.text.formats.pubtator:read"),
        FileFormat("conllu", ".conllu", "longrnn.text.formats.conllu.reader:read", scheme="tokens"),
        FileFormat("conll", _CONLL, "longrnn.text.formats.conll.reader:read", has_words=True),
    ),
    recognise="longrnn.text.formats.recognition:recognise",
    unsupported={".spacy": "JSON, with Doc.to_json"},
    intake="longrnn.text.formats.intake:TextIntake",
    record_layouts=("longrnn.text.formats.token_records:TokenRecords", "longrnn.text.formats.exports:Exports"),
    writers=(
        Writer("conllu", ".conllu", "longrnn.text.formats.conllu.writer:write", "sentences"),
        Writer("conll", _CONLL, "longrnn.text.formats.conll.writer:write", "words"),
    ),
    encoders=("longrnn.text.words.encoder:Words",),
    schemes={"tokens": "longrnn.text.tokens:Tokens"},
    positions={"word": "longrnn.text.words.tagging:WordPositions"},
    tasks={
        "seq2seq": TaskEntry(
            purpose="translates",
            noun="a sequence-to-sequence model",
            command="translate",
            task="longrnn.text.seq2seq.task:Translation",
            learner="longrnn.text.seq2seq.train:TranslationLearner",
            model="longrnn.text.seq2seq.model:TranslationModel",
            metrics=("loss", "accuracy", "exact_match", "chrf"),
            unused=("ngrams", "window", "lookahead", *LABEL_SETTINGS),
        )
    },
    settings=(TextReading, Pairs),
    metrics={"exact_match": Metric("exact match"), "chrf": Metric("chrF")},
)
