import pytest


@pytest.fixture
def column(broker):
    """The values of a query's only column."""
    return lambda query: [next(iter(row.values()), None) for row in broker.sql(query)]


@pytest.fixture
def refusal(broker):
    """What a command says when it fails."""

    def refused(*arguments):
        with pytest.raises(AssertionError, match="exited with") as failure:
            broker.cli(*arguments)
        return str(failure.value).split("exited with", 1)[1]

    return refused
