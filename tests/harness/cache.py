"""Where `run` put the clients, and how to start the ones that need a JVM."""

import os
from pathlib import Path

from harness.process import run

SOURCE = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ["STOA_CLIENTS_CACHE"])

# These programs live for seconds, so starting fast matters more than running fast.
_JVM_OPTIONS = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx512m")

_TOOLS = {
    "acls": "AclCommand",
    "topics": "TopicCommand",
    "configs": "ConfigCommand",
    "consumer-groups": "consumer.group.ConsumerGroupCommand",
    "console-producer": "ConsoleProducer",
    "console-consumer": "consumer.ConsoleConsumer",
    "get-offsets": "GetOffsetShell",
    "log-dirs": "LogDirsCommand",
    "transactions": "TransactionsCommand",
}


def java(*arguments: str, jars: str = "kafka") -> list[str]:
    """The command line that runs a class of ours, or one of the jars'."""
    return [
        "java",
        *_JVM_OPTIONS,
        "-Dfile.encoding=UTF-8",
        f"-Dlog4j2.configurationFile={SOURCE}/java/log4j2.properties",
        f"--class-path={CACHE}/classes:{SOURCE}/java:{CACHE}/jars/{jars}/*",
        *arguments,
    ]


def fetched(jars: str) -> str:
    """Fetches a set of jars that only the long tier needs, as `java/JARS-pom.xml` lists them."""
    if not (done := CACHE / "jars" / jars / "done").exists():
        copy = ["dependency:copy-dependencies", f"-DoutputDirectory={done.parent}"]
        run(["mvn", "--quiet", "--batch-mode", "-f", f"{SOURCE}/java/{jars}-pom.xml", *copy], timeout_s=900)
        done.touch()
    return jars


def kafka_tool(name: str) -> list[str]:
    """The command line of what Kafka ships as `kafka-NAME.sh`."""
    return java(f"org.apache.kafka.tools.{_TOOLS[name]}")
