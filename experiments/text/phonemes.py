"""Spelling to phonemes without stress, on CMUdict. A word is right if it matches any of its pronunciations."""

import re
from collections import defaultdict

from experiments.jobs import arguments, train, write_pairs
from experiments.measure import command, heading, row

if __name__ == "__main__":
    data, ways = arguments(("tuned",))
    words = defaultdict(list)
    for line in (data / "cmudict" / "cmudict.dict").read_text(encoding="utf-8").splitlines():
        word, *phonemes = line.partition("#")[0].split()
        words[re.sub(r"\(\d+\)$", "", word)].append(re.sub(r"\d", "", " ".join(phonemes)))
    files = write_pairs("cmudict", words, dev=0.02, test=0.1)
    trained = train("phonemes", "tuned", files["train"], "--valid", files["dev"])
    tested, found = files["sources"].read_text().splitlines(), command("translate", trained.run, files["sources"]).out
    wrong = sum(said not in words[word] for word, said in zip(tested, found.splitlines(), strict=True))
    heading("CMUdict, test", "Minutes", "Words", "Word errors")
    row(trained.minutes, len(tested), f"{wrong / len(tested):.1%}")
