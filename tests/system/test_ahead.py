import threading

import pytest

from longrnn.system.ahead import ahead, stop_if_abandoned
from longrnn.system.stages import stage, watching


@pytest.mark.parametrize("depth", [1, 3])
def test_items_come_in_order_with_their_progress_and_no_further_ahead_than_asked(depth):
    made, taken = [], []

    def items():
        for item in range(20):
            stage("counting", item)
            yield item

    with watching(lambda _, item: made.append(item)):
        for item in ahead(items(), depth):
            assert len(made) <= item + 1 + depth
            taken.append(item)
    assert made == taken == list(range(20))


def test_an_error_comes_after_the_items_before_it():
    items = ahead((1 // number for number in (1, 1, 0, 1)), 3)
    assert [next(items), next(items)] == [1, 1]
    with pytest.raises(ZeroDivisionError):
        next(items)


def test_closing_ends_the_item_that_is_being_made_and_its_thread():
    begun, threads, finished = threading.Event(), [], []

    def items():
        yield 1
        threads.append(threading.current_thread())
        begun.set()
        for _ in range(6000):
            stop_if_abandoned()
            threading.Event().wait(0.01)
        finished.append(2)
        yield 2

    coming = ahead(items())
    assert next(coming) == 1 and begun.wait(60)
    coming.close()
    assert not finished and not threads[0].is_alive()
    stop_if_abandoned()
