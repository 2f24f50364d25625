"""Words in Chinese GSD 1.4, by the official UD scorer. The data is not for commercial use, nor are the models."""

from experiments.jobs import arguments, treebank
from experiments.measure import heading, row

if __name__ == "__main__":
    data, ways = arguments(("defaults",))
    files = [data / "ud_chinese_gsd_v1.4" / f"zh-ud-{part}.conllu" for part in ("train", "dev", "test")]
    heading("Chinese GSD, test", "Settings", "Minutes", "Token F1")
    for way in ways:
        trained, scores = treebank("chinese", way, *files)
        row(way, trained.minutes, f"{100 * scores['Tokens'].f1:.2f}")
