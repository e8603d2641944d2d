"""The server-side group protocol. How fast epochs rise is the broker's choice, so they are not compared."""

from typing import Any

from harness.waiting import wait_for
from protocol.codec import Message
from protocol.requests import commit, create_topic, find_coordinator, list_groups, offsets
from protocol.session import Session


def _heartbeat(s: Session, **fields: Any) -> Message:
    return s.call("ConsumerGroupHeartbeat", 1, **{"groupId": s.name, "memberId": "one", **fields})


def _join(s: Session, **fields: Any) -> Message:
    joining = {"rebalanceTimeoutMs": 30_000, "subscribedTopicNames": [s.name], "topicPartitions": []}
    return _heartbeat(s, **joining | fields)


def _error(answer: Message) -> Message:
    return {"errorCode": answer["errorCode"]}


def a_consumer_group(s: Session) -> None:
    create_topic(s, 2)
    find_coordinator(s)
    s.note("a missing group", _error(s.call("ConsumerGroupDescribe", 0, groupIds=[s.name])["groups"][0]))
    latest = _join(s)

    def assigned() -> list[Message] | None:
        nonlocal latest
        if latest["assignment"] and latest["assignment"]["topicPartitions"]:
            return list(latest["assignment"]["topicPartitions"])
        latest = _heartbeat(s, memberEpoch=latest["memberEpoch"])
        return None

    owned = wait_for("an assignment", assigned, timeout_s=10)
    owned[0]["partitions"].sort()
    epoch = latest["memberEpoch"]
    s.note("the assignment", {"owned": owned})
    s.note("acknowledge it", _error(_heartbeat(s, memberEpoch=epoch, topicPartitions=owned)))
    s.note("listed", list_groups(s, typesFilter=["consumer"]))
    [group] = s.call("ConsumerGroupDescribe", 0, groupIds=[s.name])["groups"]
    [member] = group["members"]
    s.note("described", {key: group[key] for key in ("groupState", "assignorName")})
    s.note("its member", {key: member[key] for key in ("memberId", "clientId", "subscribedTopicNames")})

    s.note("a commit", commit(s, offsets(s.name, 1), "one", epoch, version=9))
    s.note("a commit from a future epoch", commit(s, offsets(s.name, 1), "one", epoch + 5, version=9))
    s.note("a commit from a stranger", commit(s, offsets(s.name, 1), "nobody", epoch, version=9))
    s.note("a stranger's heartbeat", _error(_heartbeat(s, memberId="nobody", memberEpoch=epoch)))
    s.note("deleting it", s.call("DeleteGroups", 2, groupsNames=[s.name]))
    s.note("leave", _heartbeat(s, memberEpoch=-1))
    s.note("empty", list_groups(s))


def refused_heartbeats(s: Session) -> None:
    find_coordinator(s)
    cases: dict[str, Message] = {
        "an empty group ID": {"groupId": ""},
        "an empty member ID": {"memberId": ""},
        "no subscription": {"subscribedTopicNames": None},
        "no rebalance timeout": {"rebalanceTimeoutMs": -1},
        "an unknown assignor": {"serverAssignor": "lottery"},
        "a malformed expression": {"subscribedTopicRegex": "("},
    }
    for label, fields in cases.items():
        s.note(label, _error(_join(s, **fields)))
    epoch = _join(s, instanceId="static")["memberEpoch"]
    s.note("an instance that is in use", _error(_join(s, memberId="two", instanceId="static")))
    s.note("a future epoch", _error(_heartbeat(s, memberEpoch=epoch + 5)))
