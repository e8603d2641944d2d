"""franz-go's own integration tests, from its module as published."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.broker import Stoa
from harness.cache import CACHE, SOURCE
from harness.process import run

pytestmark = [pytest.mark.long, pytest.mark.timeout(400)]

PACKAGE = "github.com/twmb/franz-go/pkg/kgo"

NO_SHARE_GROUPS = "Stoa does not advertise share groups."
NO_OFFSETS_TOPIC = "It needs the topic __consumer_offsets, and Stoa keeps offsets in its shards' state."
# Every other integration test must pass. One that skips itself counts as a failure.
EXCEPTIONS = {
    "TestShareGroup": NO_SHARE_GROUPS,
    "TestShareGroupETL": NO_SHARE_GROUPS,
    "TestShareGroupAckOnClose": NO_SHARE_GROUPS,
    "TestShareGroupOffsetsAdmin": NO_SHARE_GROUPS,
    "TestConsumeRegexShareSkipsInternal": NO_SHARE_GROUPS,
    "TestConsumeRegex": NO_OFFSETS_TOPIC,
    "Test848RegexBrokerResolves": NO_OFFSETS_TOPIC,
    "TestIssueProduceBrokerTooOldFailsRecords": "It skips if Produce 2 is advertised, as librdkafka needs.",
}
# These take the longest, so each has a run of its own.
PIPELINES = ["TestGroupETL", "TestTxnEtl"]


@pytest.fixture(scope="module")
def integration_tests():
    """Builds the package's tests, and names those that use the broker. The others are unit tests."""
    go = ["go", "-C", f"{SOURCE}/go"]
    run([*go, "test", "-c", "-vet=off", "-o", f"{CACHE}/go/kgo.test", PACKAGE], timeout_s=300)
    directory = Path(run([*go, "list", "-f", "{{.Dir}}", PACKAGE]).stdout.strip())
    source = "".join(path.read_text() for path in directory.glob("*_test.go"))
    functions = re.findall(r"^func (Test\w+)\((.*?)^}", source, re.MULTILINE | re.DOTALL)
    names = {name for name, body in functions if re.search(r"newTestClient\(|tmpTopic", body)}
    assert names > {*EXCEPTIONS, *PIPELINES}
    return names


@pytest.mark.parametrize("part", [*PIPELINES, "the rest"])
def test_they_pass(part, integration_tests, broker, tmp_path):
    names = {part} if part in PIPELINES else integration_tests - {*PIPELINES}
    # Kafka has __consumer_offsets. Its small setup here has no share groups either.
    names -= {name for name, why in EXCEPTIONS.items() if isinstance(broker, Stoa) or why != NO_OFFSETS_TOPIC}
    settings = {"KGO_SEEDS": broker.bootstrap, "KGO_TEST_RF": "1", "KGO_TEST_RECORDS": "2000"}
    options = ["-test.v", "-test.timeout=300s", "-test.parallel=8", f"-test.run=^({'|'.join(names)})$"]
    with (tmp_path / "kgo.log").open("w") as log:
        done = subprocess.run(
            [f"{CACHE}/go/kgo.test", *options],
            env=os.environ | settings,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        )
    print(done.stdout)

    outcomes = {name: outcome for outcome, name in re.findall(r"--- (PASS|FAIL|SKIP): (\S+)", done.stdout)}
    assert {name: outcome for name, outcome in outcomes.items() if outcome != "PASS"} == {}
    assert names <= set(outcomes)
    assert done.returncode == 0
