"""The classic group protocol. The metadata is not a consumer's, and must pass through untouched."""

from collections.abc import Mapping
from typing import Any

from harness.waiting import wait_for
from protocol.codec import Message
from protocol.requests import commit, create_topic, find_coordinator, list_groups, offsets
from protocol.session import Session


def _join_request(s: Session, member: str = "", **fields: Any) -> Message:
    return {
        "groupId": s.name,
        "memberId": member,
        "sessionTimeoutMs": 30_000,
        "rebalanceTimeoutMs": 30_000,
        "protocolType": "custom",
        "protocols": [{"name": "first", "metadata": b"\xffopaque"}],
        **fields,
    }


def _join(s: Session, member: str = "", version: int = 9, **fields: Any) -> Message:
    return s.call("JoinGroup", version, **_join_request(s, member, **fields))


def _sync_request(s: Session, member: str, generation: int) -> Message:
    sender = {"groupId": s.name, "memberId": member, "generationId": generation}
    return sender | {"protocolType": "custom", "protocolName": "first"}


def _sync(s: Session, member: str, generation: int, shares: Mapping[str, bytes], **fields: Any) -> Message:
    assignments = [{"memberId": owner, "assignment": share} for owner, share in shares.items()]
    return s.call("SyncGroup", 5, assignments=assignments, **_sync_request(s, member, generation) | fields)


def _heartbeat(s: Session, member: str, generation: int, **fields: Any) -> Message:
    return s.call("Heartbeat", 4, groupId=s.name, memberId=member, generationId=generation, **fields)


def _leave(s: Session, **member: str) -> Message:
    return s.call("LeaveGroup", 5, groupId=s.name, members=[member])


def _describe(s: Session) -> Message:
    return s.call("DescribeGroups", 5, groups=[s.name])


def _error(answer: Message) -> Message:
    return {"errorCode": answer["errorCode"]}


def one_member(s: Session) -> None:
    create_topic(s)
    find_coordinator(s)
    s.note("a missing group", _describe(s))
    s.note("a heartbeat to it", _heartbeat(s, "nobody", 1))
    first = _join(s)
    s.note("a join with no ID", _error(first))
    member = s.note("join", _join(s, first["memberId"]))["memberId"]
    s.note("a commit before the sync", commit(s, offsets(s.name, 1), member, 1))
    s.note("a sync in another generation", _error(_sync(s, member, 2, {})))
    s.note("a sync with another protocol", _error(_sync(s, member, 1, {}, protocolName="second")))
    s.note("sync", _sync(s, member, 1, {member: b"all"}))
    s.note("stable", _describe(s))
    s.note("listed", list_groups(s, statesFilter=["Stable"]))
    s.note("filtered out", list_groups(s, statesFilter=["Empty"]))

    senders = {
        "the member": (member, 1),
        "another generation": (member, 2),
        "a stranger": ("nobody", 1),
        "no member": ("", -1),
    }
    for label, sender in senders.items():
        s.note(f"a heartbeat from {label}", _heartbeat(s, *sender))
        s.note(f"a commit from {label}", commit(s, offsets(s.name, 1), *sender))
    s.note("deleting it", s.call("DeleteGroups", 2, groupsNames=[s.name]))
    s.note("a stranger leaves", _leave(s, memberId="nobody"))
    s.note("leave", _leave(s, memberId=member))
    s.note("empty", _describe(s))


def refused_joins(s: Session) -> None:
    find_coordinator(s)
    s.note("no protocols", _error(_join(s, protocols=[])))
    s.note("version 3 needs no ID", _join(s, version=3))
    cases: dict[str, Message] = {
        "an empty group ID": {"groupId": ""},
        "a short session": {"sessionTimeoutMs": 1},
        "a long session": {"sessionTimeoutMs": 2**31 - 1},
        "an unknown member": {"memberId": "nobody"},
        "another protocol type": {"protocolType": "other"},
        "no protocol in common": {"protocols": [{"name": "second"}]},
    }
    for label, fields in cases.items():
        s.note(label, _error(_join(s, **fields)))


def a_rebalance(s: Session) -> None:
    create_topic(s)
    find_coordinator(s)
    leader = s.note("the leader joins", _join(s, _join(s)["memberId"]))["memberId"]
    s.note("it syncs alone", _sync(s, leader, 1, {leader: b"all"}))
    follower = _join(s)["memberId"]
    waiting = s.connect().send("JoinGroup", 9, **_join_request(s, follower))
    wait_for("the rebalance", lambda: _heartbeat(s, leader, 1)["errorCode"] != "NONE", timeout_s=5)
    s.note("the leader is told", _heartbeat(s, leader, 1))
    s.note("it can still commit", commit(s, offsets(s.name, 1), leader, 1))
    s.note("it cannot sync", _error(_sync(s, leader, 1, {})))

    rejoined = _join(s, leader)
    rejoined["members"].sort(key=lambda member: member["memberId"] != leader)
    s.note("the leader joins again", rejoined)
    s.note("the follower joins", waiting())
    waiting = s.connect().send("SyncGroup", 5, **_sync_request(s, follower, 2))
    s.note("the leader syncs", _sync(s, leader, 2, {leader: b"left", follower: b"right"}))
    s.note("the follower syncs", waiting())
    s.note("the follower repeats its join", _join(s, follower))
    s.note("that changes nothing", _heartbeat(s, leader, 2))

    _leave(s, memberId=leader)
    s.note("the leader has left", _heartbeat(s, follower, 2))
    s.note("the follower leads", _join(s, follower))


def static_members(s: Session) -> None:
    find_coordinator(s)
    old = s.note("join", _join(s, groupInstanceId="one"))["memberId"]
    s.note("sync", _sync(s, old, 1, {old: b"all"}, groupInstanceId="one"))
    new = s.note("return at version 9", _join(s, groupInstanceId="one"))["memberId"]
    s.note("it has its assignment", _sync(s, new, 1, {}, groupInstanceId="one"))
    s.note("the old ID's heartbeat", _heartbeat(s, old, 1, groupInstanceId="one"))
    s.note("the old ID's join", _error(_join(s, old, groupInstanceId="one")))
    s.note("return at version 5", _join(s, version=5, groupInstanceId="one"))
    s.note("remove an unknown instance", _leave(s, groupInstanceId="two"))
    s.note("remove it", _leave(s, groupInstanceId="one"))
    s.note("empty", list_groups(s))
