"""Spoken digits from a folder of WAV files for each, with the defaults.

    python -m experiments.recordings.spoken_digits DATA runs/digits --minutes 5
    python -m experiments.recordings.spoken_digits DATA runs/speakers --minutes 1 --by-speaker

DATA holds spoken_digits/recordings.tar.gz, whose files are named DIGIT_SPEAKER_NUMBER.wav. Numbers 0 to 4 are the test
part. With --by-speaker, all recordings are used, and each speaker is left out in turn.
"""

import argparse
import tarfile
import tempfile
from pathlib import Path

import longrnn

_TESTED = 5


def unpack(archive: Path, folder: Path) -> None:
    """Write train/DIGIT/ and test/DIGIT/, and labels.csv with each recording's digit and speaker."""
    rows = ["document,label,speaker"]
    with tarfile.open(archive) as files:
        for member in files:
            if (name := Path(member.name)).suffix == ".wav" and (file := files.extractfile(member)):
                digit, speaker, number = name.stem.split("_")
                path = folder / ("test" if int(number) < _TESTED else "train") / digit / name.name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(file.read())
                rows.append(f"{name.stem},{digit},{speaker}")
    (folder / "labels.csv").write_text("\n".join(rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--by-speaker", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        unpack(given.data / "spoken_digits" / "recordings.tar.gz", folder := Path(name))
        if not given.by_speaker:
            model = longrnn.train(folder / "train", given.out, minutes=given.minutes)
            print(f"Accuracy {model.evaluate(folder / 'test')['accuracy']:.1%} on the test part.")
            return
        result = longrnn.cross_validate(
            folder, given.out, 6, labels=folder / "labels.csv", group_column="speaker", minutes=given.minutes
        )
    for (speaker,), scores in zip(result.groups, result.scores, strict=True):
        print(f"{speaker}: {scores['accuracy']:.1%}")
    print(f"Accuracy {result.mean['accuracy']:.1%} on a new speaker, with a deviation of {result.std['accuracy']:.1%}.")


if __name__ == "__main__":
    main()
