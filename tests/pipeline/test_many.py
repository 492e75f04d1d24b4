import os

import pytest

from cellweave import InputError
from cellweave.pipeline.many import run_each
from cellweave.pipeline.pool import Failure, Pool


@pytest.mark.parametrize("workers", [1, 2])
def test_an_item_fails_alone(workers):
    def work(number):
        if number == 1:
            raise InputError("bad file")
        if number == 2 and workers > 1:
            os._exit(1)
        return 12 // (number - 2)

    with Pool(workers) as pool:
        outcomes = dict(run_each(work, range(1, 7), pool))
    assert outcomes.pop(1) == Failure("bad file")
    assert ("died" if workers > 1 else "ZeroDivisionError") in outcomes.pop(2).message
    assert outcomes == {3: 12, 4: 6, 5: 4, 6: 3}
