"""Where Stoa answers differently from Apache Kafka on purpose. Any other difference is a bug."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from protocol.codec import Message
from protocol.session import Transcript

ABSENT = "(absent)"


@dataclass(frozen=True)
class Difference:
    scenario: str
    label: str
    # Stoa's value at each path that differs. `*` in a path matches anything.
    stoa: Message
    reason: str


DIFFERENCES = [
    Difference(
        "creating_topics",
        "no partition count",
        {"errorCode": "INVALID_PARTITIONS"},
        "A topic's partition count is fixed, so it must be chosen, or set in the view's num.partitions.",
    ),
    Difference(
        "creating_topics",
        "20,001 partitions",
        {"errorCode": "INVALID_PARTITIONS"},
        "A topic has at most 20,000 partitions.",
    ),
    Difference(
        "creating_topics",
        "three replicas",
        {"errorCode": "NONE"},
        "Copies come from the storage underneath, so any positive replication factor is accepted.",
    ),
    Difference(
        "creating_topics",
        "a retention of one second",
        {"errorCode": "INVALID_CONFIG"},
        "retention.ms cannot be below the view's min.retention.ms.",
    ),
    Difference(
        "adding_partitions",
        "more",
        {"results.*.errorCode": "INVALID_PARTITIONS"},
        "A topic's partition count is fixed, unless the view has create.partitions.enable=true.",
    ),
    Difference(
        "topic_settings",
        "the default limit on future timestamps",
        {"configs.*.value": str(2**63 - 1)},
        "Timestamps have no limit by default. Kafka's is one hour ahead.",
    ),
    Difference(
        "aborted_transactions",
        "read_uncommitted",
        {"fetched.0.records": [], "fetched.0.records.*": ABSENT},
        "The broker filters aborted records itself, for every consumer.",
    ),
    Difference(
        "transactional_ids",
        "a timeout of one hour",
        {"errorCode": "NONE"},
        "It is Flink's default. Kafka's limit is 15 minutes unless it is raised.",
    ),
]


def as_stoa_answers(scenario: str, kafka: Transcript) -> Transcript:
    """Kafka's transcript with the deliberate differences applied."""
    expected = {label: dict(answer) for label, answer in kafka.items()}
    for difference in DIFFERENCES:
        if difference.scenario != scenario:
            continue
        answer = expected[difference.label]
        for pattern, value in difference.stoa.items():
            for path in [path for path in answer if fnmatchcase(path, pattern)] or [pattern]:
                answer[path] = value
        expected[difference.label] = {path: value for path, value in answer.items() if value != ABSENT}
        assert expected[difference.label] != kafka[difference.label], f"Kafka agrees now: {difference}"
    return expected


def disagreements(expected: Transcript, actual: Transcript) -> list[str]:
    found = []
    for label in expected | actual:
        wanted, got = expected.get(label, {}), actual.get(label, {})
        for path in wanted | got:
            if wanted.get(path, ABSENT) != got.get(path, ABSENT):
                found.append(
                    f"{label}: {path} is {got.get(path, ABSENT)!r}, not {wanted.get(path, ABSENT)!r}"
                )
    return found
