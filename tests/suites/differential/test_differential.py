"""The same raw requests go to Apache Kafka and to the broker under test, and the answers must agree."""

import json
from contextlib import closing

import pytest

from harness.broker import Kafka, Stoa
from protocol.codec import Codec
from protocol.differences import DIFFERENCES, as_stoa_answers, disagreements
from protocol.scenarios import SCENARIOS
from protocol.session import Session

# One worker takes them all, so that Kafka starts once.
pytestmark = pytest.mark.xdist_group("differential")


@pytest.fixture(scope="module")
def converse():
    with closing(Codec()) as codec:

        def transcript(broker, scenario):
            with closing(Session(codec, broker.port, scenario)) as session:
                SCENARIOS[scenario](session)
            return session.transcript

        yield transcript


@pytest.fixture(scope="module")
def reference(converse, tmp_path_factory):
    """Kafka's answers to every scenario. They are also left in a file, to be read after a failure."""
    directory = tmp_path_factory.mktemp("reference")
    kafka = Kafka(directory)
    kafka.start()
    try:
        transcripts = {scenario: converse(kafka, scenario) for scenario in SCENARIOS}
    finally:
        kafka.kill()
    (directory / "answers.json").write_text(json.dumps(transcripts, indent=1))
    return transcripts


@pytest.fixture(scope="module")
def subject(broker_type, reference, tmp_path_factory):
    directory = tmp_path_factory.mktemp("subject")
    broker = Stoa(directory, shards=1) if broker_type is Stoa else Kafka(directory)
    broker.start()
    yield broker
    broker.kill()


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_answers_agree(scenario, converse, reference, subject):
    expected = reference[scenario]
    assert expected
    if isinstance(subject, Stoa):
        expected = as_stoa_answers(scenario, expected)
    if found := disagreements(expected, converse(subject, scenario)):
        pytest.fail("\n".join(found), pytrace=False)


def test_every_listed_difference_is_one_and_would_be_noticed(reference):
    noticed = {
        (scenario, line.partition(": ")[0])
        for scenario, answers in reference.items()
        for line in disagreements(as_stoa_answers(scenario, answers), answers)
    }
    assert noticed == {(difference.scenario, difference.label) for difference in DIFFERENCES}
