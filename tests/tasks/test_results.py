"""A group's results, as writers get them."""

import numpy as np

from longrnn.data.raw.corpus import RawCorpus
from longrnn.files.batches import BATCH_BYTES
from longrnn.runtime.engine import Group
from longrnn.system.column import Column
from longrnn.tasks.tag.results import documents_of


def test_the_probabilities_of_many_classes_come_in_blocks_of_bounded_bytes():
    outputs = Column(np.float32, (12_001,))
    outputs.append(np.zeros((200, 12_001)))
    [document] = documents_of(Group(0, np.array([200]), outputs, None), iter(()), RawCorpus(), iter("a"), [])
    blocks = list(document.probabilities())
    assert sum(map(len, blocks)) == 200 and max(block.nbytes for block in blocks) <= BATCH_BYTES
