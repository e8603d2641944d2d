"""Reading and changing topic settings."""

from harness.waiting import wait_for
from protocol.codec import Message
from protocol.requests import create_topic
from protocol.session import Session

_TOPIC = 2
_SET, _DELETE, _APPEND, _SUBTRACT = range(4)
_SHOWN = (
    "cleanup.policy",
    "compression.type",
    "delete.retention.ms",
    "max.compaction.lag.ms",
    "max.message.bytes",
    "message.timestamp.type",
    "min.compaction.lag.ms",
    "retention.bytes",
    "retention.ms",
    "segment.ms",
)


def _describe(s: Session, *keys: str, topic: str = "") -> Message:
    resource = {"resourceType": _TOPIC, "resourceName": topic or s.name, "configurationKeys": keys}
    result: Message = s.call("DescribeConfigs", 4, resources=[resource])["results"][0]
    return result


def _alter(
    s: Session, *changes: tuple[int, str, str | None], topic: str = "", validate: bool = False
) -> Message:
    configs = [{"configOperation": how, "name": key, "value": value} for how, key, value in changes]
    resource = {"resourceType": _TOPIC, "resourceName": topic or s.name, "configs": configs}
    return s.call("IncrementalAlterConfigs", 1, resources=[resource], validateOnly=validate)


def _once_changed(s: Session, key: str, value: str) -> Message:
    wait_for(f"{key}={value}", lambda: _describe(s, key)["configs"][0]["value"] == value, timeout_s=5)
    return _describe(s, *_SHOWN)


def topic_settings(s: Session) -> None:
    create_topic(s, 1, {"segment.ms": "3600000"})
    s.note("defaults", _describe(s, *_SHOWN))
    s.note("the default limit on future timestamps", _describe(s, "message.timestamp.after.max.ms"))
    s.note("an unknown key", _describe(s, "no.such"))
    s.note("a missing topic", _describe(s, "retention.ms", topic="missing"))

    s.note("validate", _alter(s, (_SET, "retention.bytes", "1"), validate=True))
    s.note("set", _alter(s, (_SET, "retention.ms", "-1"), (_APPEND, "cleanup.policy", "compact")))
    s.note("after set", _once_changed(s, "retention.ms", "-1"))
    s.note("delete", _alter(s, (_DELETE, "retention.ms", None), (_SUBTRACT, "cleanup.policy", "delete")))
    s.note("after delete", _once_changed(s, "retention.ms", "604800000"))

    configs = [{"name": "retention.bytes", "value": "1000000"}]
    resource = {"resourceType": _TOPIC, "resourceName": s.name, "configs": configs}
    s.note("replace all", s.call("AlterConfigs", 2, resources=[resource]))
    s.note("after replace all", _once_changed(s, "retention.bytes", "1000000"))


def refused_settings(s: Session) -> None:
    create_topic(s)
    s.note("an unknown key", _alter(s, (_SET, "no.such", "1")))
    s.note("not a number", _alter(s, (_SET, "retention.ms", "soon")))
    s.note("out of range", _alter(s, (_SET, "max.message.bytes", "-1")))
    s.note("an unknown codec", _alter(s, (_SET, "compression.type", "zip")))
    s.note("null", _alter(s, (_SET, "retention.ms", None)))
    s.note("append to a number", _alter(s, (_APPEND, "retention.ms", "1")))
    s.note("one key twice", _alter(s, (_SET, "retention.ms", "-1"), (_DELETE, "retention.ms", None)))
    s.note("one good and one bad", _alter(s, (_SET, "retention.ms", "-1"), (_SET, "no.such", "1")))
    s.note("a missing topic", _alter(s, (_SET, "retention.ms", "-1"), topic="missing"))
    s.note("nothing changed", _describe(s, *_SHOWN[:-1]))


def deleting_an_unknown_setting(s: Session) -> None:
    create_topic(s)
    s.note("with a change", _alter(s, (_DELETE, "no.such", None), (_SET, "retention.ms", "-1")))
    s.note("afterwards", _once_changed(s, "retention.ms", "-1"))


def listing_what_has_settings(s: Session) -> None:
    create_topic(s)
    listed = s.call("ListConfigResources", 1, resourceTypes=[_TOPIC])
    s.note(
        "topics", {"found": [each for each in listed["configResources"] if each["resourceName"] == s.name]}
    )
    s.note("an unknown type", s.call("ListConfigResources", 1, resourceTypes=[99]))
