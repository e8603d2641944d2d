"""Where `run` put the clients, and how to start the ones that need a JVM."""

import os
from collections.abc import Mapping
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


def fetch_jars(pom: str, directory: Path) -> None:
    """For jars that only the long tier needs. It does nothing once it has succeeded."""
    if not (done := directory / "done").exists():
        copy = ["dependency:copy-dependencies", f"-DoutputDirectory={directory}"]
        run(["mvn", "--quiet", "--batch-mode", "-f", f"{SOURCE}/{pom}", *copy], timeout_s=900)
        done.touch()


def fetched(jars: str) -> str:
    """Fetches the set that `java/JARS-pom.xml` lists, and returns its name for `java`."""
    fetch_jars(f"java/{jars}-pom.xml", CACHE / "jars" / jars)
    return jars


def properties(path: Path, settings: Mapping[str, object]) -> Path:
    """Writes a Java program's file of settings."""
    path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    return path


def kafka_tool(name: str) -> list[str]:
    """The command line of what Kafka ships as `kafka-NAME.sh`."""
    return java(f"org.apache.kafka.tools.{_TOOLS[name]}")
