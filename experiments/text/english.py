"""Tokens and sentences in English EWT, by the official UD scorer."""

from experiments.jobs import arguments, treebank
from experiments.measure import heading, row

if __name__ == "__main__":
    data, ways = arguments()
    files = [data / "ud_english_ewt" / f"en_ewt-ud-{part}" for part in ("train.conllu.gz", "dev.conllu", "test.conllu")]
    heading("English EWT, test", "Settings", "Minutes", "Token F1", "Sentence F1")
    for way in ways:
        trained, scores = treebank("english", way, *files)
        row(way, trained.minutes, *(f"{100 * scores[name].f1:.2f}" for name in ("Tokens", "Sentences")))
