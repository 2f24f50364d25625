"""The wing for recordings: tables of numbers, WAV, EDF and WFDB, with a label a row or labelled intervals."""

from longrnn.builtin import PARQUET
from longrnn.recordings.settings import RecordingData, RecordingReading
from longrnn.wing import FileFormat, Wing, Writer

_SIGNAL = FileFormat("", scheme="rows", results_as="intervals")

CSV = FileFormat("csv", ".csv", "longrnn.recordings.tables.delimited:read", scheme="rows")
EDF = _SIGNAL._replace(
    name="edf",
    suffixes=".edf .bdf",
    read="longrnn.recordings.signals.edf:read",
    magic=rb"(0 {7}|\xffBIOSEMI).{160}\d\d[-./:]\d\d[-./:]\d\d",
)
WFDB = _SIGNAL._replace(name="wfdb", suffixes=".hea", read="longrnn.recordings.signals.physionet:read")

WING = Wing(
    formats=(
        CSV,
        FileFormat("tsv", ".tsv", read_as="csv"),
        FileFormat("npy", ".npy", "longrnn.recordings.tables.npy:read", scheme="rows", magic=b"\x93NUMPY"),
        PARQUET._replace(read="longrnn.recordings.tables.parquet:read", scheme="rows", results_as="intervals"),
        _SIGNAL._replace(
            name="wav",
            suffixes=".wav .flac",
            read="longrnn.recordings.signals.wav:read",
            magic=b"RIFF....WAVE|fLaC[\x00\x80]",
        ),
        EDF,
        WFDB,
    ),
    recognise="longrnn.recordings.recognition:recognise",
    unsupported={
        **dict.fromkeys((".xlsx", ".xls", ".ods"), "CSV"),
        **dict.fromkeys((".mp3", ".ogg", ".m4a"), "WAV"),
        ".npz": ".npy files",
    },
    intake="longrnn.recordings.intake:RecordingIntake",
    live={"numbers": ("csv", "longrnn.recordings.tables.live:pieces")},
    writers=(
        Writer("csv", ".csv", "longrnn.recordings.tables.writers:write_csv", "rows", "numbers", "id"),
        Writer("tsv", ".tsv", "longrnn.recordings.tables.writers:write_tsv", "rows", "numbers", "id"),
        Writer("npy", ".npy", "longrnn.recordings.tables.writers:write_npy", "rows", "numbers", "id"),
        Writer("html", ".html", "longrnn.recordings.pictures.page:write", "spans", "numbers"),
        Writer("intervals", "", "longrnn.recordings.annotations.interval_tables:write", "intervals", "numbers", "name"),
    ),
    encoders=("longrnn.recordings.encoder:Scaler",),
    schemes={"points": "longrnn.recordings.points:Points", "columns": "longrnn.recordings.columns:Columns"},
    positions={"row": "longrnn.recordings.tagging:RowPositions"},
    settings=(RecordingReading, RecordingData),
    pictures="longrnn.recordings.pictures.report:pictures",
    graphs={"Scaler": "longrnn.recordings.export:features"},
    examples={
        "train": {"Recordings with labelled intervals": "longrnn train nights/ --labels scored.csv --out runs/sleep"},
        "tag": {"List the events in a recording": "longrnn tag runs/sleep new.edf --to intervals --out found.csv"},
        "eval": {"Let events be 100 rows off": "longrnn eval runs/sleep held-out/ --labels scored.csv --tolerance 100"},
    },
)
