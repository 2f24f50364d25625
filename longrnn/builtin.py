"""What every field needs: characters, spans in JSON, tagging, classifying, language models and regression."""

from longrnn.wing import FileFormat, Metric, TaskEntry, Wing, Writer

TEXT = FileFormat("text", read="longrnn.files.plain_text:read")
PARQUET = FileFormat("parquet", ".parquet", "longrnn.files.parquet:read", magic=b"PAR1\x15")
TEXT_TABLE = FileFormat("text-table", read="longrnn.files.text_table:read")
DOCUMENTS = FileFormat("documents")
"""`Document`s with spans, which come from no file."""
TARGETS = FileFormat("targets", scheme="rows")
"""`Document`s with a target for each position."""

TABLE_SETTINGS = ("sample_rate", "delimiter", "header", "tolerance")
"""The settings that only tables and recordings have a use for, or only a tagger's scores."""
LABEL_SETTINGS = (
    *TABLE_SETTINGS,
    *("overlaps", "label_column", "document_column", "feature_columns", "class_weights", "target_columns", "stride"),
    *("crf", "offsets", "unannotated_as_negative", "spans_cut_words", "literal_labels", "far_targets"),
    "features",
)
"""The settings that only labelled data has a use for."""

_OF_POSITIONS = (
    *("overlaps", "offsets", "unannotated_as_negative", "spans_cut_words", "target_columns", "crf", "tolerance"),
    "tie_embeddings",
)
"""The settings that a label a document has no use for."""

CORE = Wing(
    formats=(
        FileFormat("jsonl", ".jsonl .ndjson .json", "longrnn.files.span_json.jsonl:read"),
        TEXT,
        PARQUET,
        TEXT_TABLE,
    ),
    recognise="longrnn.files.text_table:recognise",
    intake="longrnn.files.side_files:SideIntake",
    side_features={".npy": "longrnn.files.side_files:Arrays"},
    live={"text": ("text", "longrnn.files.plain_text:pieces")},
    writers=(
        Writer("jsonl", ".jsonl .ndjson .json", "longrnn.files.span_json.jsonl:write", "spans", None),
        Writer("html", ".html", "longrnn.files.html:write", "spans"),
        Writer("csv", ".csv", "longrnn.files.values:write_csv", "values", None),
        Writer("tsv", ".tsv", "longrnn.files.values:write_tsv", "values", None),
        Writer("npy", ".npy", "longrnn.files.values:write_npy", "values", None),
        Writer("npy", ".npy", "longrnn.files.npy:write_probabilities", "probabilities"),
        Writer("gff3", ".gff .gff3", "longrnn.files.intervals:write_gff3", "intervals", known_by="id"),
        Writer("bed", ".bed .bed6 .bed12 .narrowpeak", "longrnn.files.intervals:write_bed", "intervals", known_by="id"),
        Writer("jsonl", ".jsonl .ndjson .json", "longrnn.tasks.classify.writers:write_jsonl", "documents", None),
        Writer("csv", ".csv", "longrnn.tasks.classify.writers:write_csv", "documents", None),
        Writer("tsv", ".tsv", "longrnn.tasks.classify.writers:write_tsv", "documents", None),
        Writer("html", ".html", "longrnn.tasks.classify.page:write", "documents", None),
    ),
    encoders=(
        "longrnn.data.encoders.forms:Forms",
        "longrnn.data.encoders.vocabulary:Vocabulary",
        "longrnn.data.encoders.alphabet:Alphabet",
    ),
    schemes={
        "bioes": "longrnn.data.labels.bioes:Bioes",
        "rows": "longrnn.data.labels.rows:Rows",
        "runs": "longrnn.data.labels.rows:Runs",
        "tags": "longrnn.data.labels.tags:Tags",
        "word_tags": "longrnn.data.labels.word_tags:WordTags",
    },
    outputs={
        "vocabulary": "longrnn.data.encoders.vocabulary:Vocabulary",
        "documents": "longrnn.tasks.classify.classes:DocumentClasses",
        "targets": "longrnn.data.encoders.targets:Targets",
    },
    positions={"char": "longrnn.tasks.tag.positions:Positions"},
    tasks={
        "tag": TaskEntry(
            purpose="labels spans",
            noun="a tagger",
            command="tag",
            task="longrnn.tasks.tag.task:Tagging",
            learner="longrnn.tasks.tag.train:TagLearner",
            model="longrnn.tasks.tag.model:Tagger",
            metrics=("f1", "macro_f1", "accuracy", "loss", "position_macro_f1", "kappa", "event_f1", "edge_f1"),
            unused=("vocab_size", "tie_embeddings", "target_columns", "far_targets"),
            pairing="longrnn.tasks.pairings:classes_by_position",
        ),
        "lm": TaskEntry(
            purpose="continues a text",
            noun="a language model",
            command="generate",
            task="longrnn.tasks.lm.task:LanguageModelling",
            learner="longrnn.tasks.lm.train:LanguageLearner",
            model="longrnn.tasks.lm.model:LanguageModel",
            metrics=("loss", "accuracy"),
            unused=LABEL_SETTINGS,
        ),
        "regress": TaskEntry(
            purpose="predicts numbers",
            noun="a regression model",
            command="tag, Model.predict",
            task="longrnn.tasks.regress.task:Regression",
            learner="longrnn.tasks.regress.train:RegressionLearner",
            model="longrnn.tasks.regress.model:Regressor",
            metrics=("loss",),
            unused=(
                *("unit", "vocab_size", "tie_embeddings", "vectors", "overlaps", "label_column", "class_weights"),
                *("label_smoothing", "unannotated_as_negative", "spans_cut_words", "literal_labels", "crf"),
                *("tolerance", "text_column", "labels", "skip_unmatched_labels"),
            ),
            claims="longrnn.tasks.regress.task:claims",
            pairing="longrnn.tasks.pairings:numbers_by_position",
            by_document=TaskEntry(
                purpose="predicts a number for each document",
                noun="a regression model of whole documents",
                command="tag, Model.predict",
                task="longrnn.tasks.classify.task:Measurement",
                learner="longrnn.tasks.classify.train:ValueLearner",
                model="longrnn.tasks.classify.model:DocumentRegressor",
                metrics=("loss",),
                unused=(*_OF_POSITIONS, "class_weights", "label_smoothing"),
                claims="longrnn.tasks.classify.task:claims_numbers",
                pairing="longrnn.tasks.pairings:numbers_by_document",
            ),
        ),
        "classify": TaskEntry(
            purpose="labels whole documents",
            noun="a classifier",
            command="tag, Model.classify",
            task="longrnn.tasks.classify.task:Classification",
            learner="longrnn.tasks.classify.train:ClassLearner",
            model="longrnn.tasks.classify.model:Classifier",
            metrics=("macro_f1", "accuracy", "loss"),
            unused=(*_OF_POSITIONS, "far_targets"),
            claims="longrnn.tasks.classify.task:claims_classes",
            pairing="longrnn.tasks.pairings:classes_by_document",
        ),
    },
    metrics={
        "loss": Metric("loss, nats a position", ".4f"),
        "accuracy": Metric("accuracy by position"),
        "f1": Metric("span F1"),
        "macro_f1": Metric("macro F1"),
        "position_macro_f1": Metric("macro F1 by position"),
        "kappa": Metric("kappa", ".3f"),
        "event_f1": Metric("event F1"),
        "edge_f1": Metric("edge F1"),
    },
    graphs={"Alphabet": "longrnn.export.encoding:ids_of"},
)
