"""What a killed `tag` has finished."""

import numpy as np

from longrnn.data.raw.spans import SCORED_SPAN
from longrnn.system.column import Column
from longrnn.tasks.tag.journal import Journal
from tests.system.test_caches import flipped


def test_a_journal_that_is_cut_or_flipped_keeps_the_groups_before_and_takes_the_rest_again(tmp_path):
    groups = [np.random.default_rng(count).bytes(count * SCORED_SPAN.itemsize) for count in (1, 0, 2)]
    path = tmp_path / "journal"

    def resume(count=3):
        with path.open("a+b") as file:
            journal = Journal(file, "job")
            found = [spans.read().tobytes() for spans in journal.finished()]
            for group in groups[len(found) : count]:
                spans = Column(SCORED_SPAN)
                spans.append(np.frombuffer(group, SCORED_SPAN))
                journal.add(spans)
        return found

    ends = []
    for count in (1, 2, 3):
        resume(count)
        ends.append(path.stat().st_size)
    whole = path.read_bytes()
    for at in range(whole.index(b"\n") + 1, len(whole), 3):
        for content in (whole[:at], flipped(whole, at)):
            path.write_bytes(content)
            assert resume() == groups[: sum(end <= at for end in ends)]
            assert path.read_bytes() == whole
