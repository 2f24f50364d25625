"""English to French by characters, beside a Keras encoder-decoder without attention, for twenty minutes each.

Both decode greedily, and longrnn also with its beam. chrF takes a sentence's first French as its one reference.
"""

import zipfile
from collections import defaultdict

import sacrebleu

from experiments.jobs import arguments, train, write_pairs
from experiments.measure import command, heading, python, row
from experiments.text import keras_translator

if __name__ == "__main__":
    data, ways = arguments(("tuned", "keras"))
    french = defaultdict(list)
    with zipfile.ZipFile(data / "tatoeba_fra_eng" / "fra-eng.zip") as archive:
        for line in filter(None, archive.read("fra.txt").decode().split("\n")):
            french[line.split("\t")[0]].append(line.split("\t")[1].strip())
    files = write_pairs("tatoeba", french, dev=0.005, test=0.02)
    references = [french[english][0] for english in files["sources"].read_text(encoding="utf-8").splitlines()]

    def chrf(translations: str) -> str:
        return f"{sacrebleu.corpus_chrf(translations.removesuffix(chr(10)).split(chr(10)), [references]).score:.1f}"

    heading(
        f"Tatoeba, {len(references):,} test sentences", "", "Minutes", "Peak MiB", "chrF, greedy", "chrF, beam of 4"
    )
    if "tuned" in ways:
        trained = train("tatoeba", "tuned", files["train"], "--valid", files["dev"])
        scores = (chrf(command("translate", trained.run, files["sources"], "--beam", beam).out) for beam in (1, 4))
        row("longrnn", trained.minutes, f"{trained.peak:.0f}", *scores)
    if "keras" in ways:
        peer = python("-m", keras_translator.__name__, files["train"], files["sources"])
        row("Keras", keras_translator.MINUTES, f"{peer.peak:.0f}", chrf(peer.out), "")
