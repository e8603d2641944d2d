from functools import partial

import pytest

from harness import process


@pytest.fixture
def column(broker):
    """The values of a query's only column."""
    return lambda query: [next(iter(row.values()), None) for row in broker.sql(query)]


@pytest.fixture
def refusal(broker):
    """What a command says when it fails."""
    return partial(process.refusal, broker.cli)
