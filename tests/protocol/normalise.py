"""Reduces an answer to what two correct brokers must agree on."""

import re
from typing import Any

from protocol.codec import Message

# Wording, addresses, tuning, and features that a client can do without.
_IGNORED = re.compile(
    r"errorMessage|batchIndexErrorMessage|documentation|throttleTimeMs|host|port|clientHost|rack|clusterId"
    r"|currentLeader|nodeEndpoints|.*[aA]uthorizedOperations|heartbeatIntervalMs|synonyms"
    r"|eligibleLeaderReplicas|lastKnownElr|coordinatorEpoch"
)
# Chosen by the broker. They are numbered as they appear, so that being the same or another still counts.
_IDS = {"memberId": "member", "leader": "member", "topicId": "topic", "producerId": "producer"}
_NO_ID = (None, "", -1, "AAAAAAAAAAAAAAAAAAAAAA")
# Only whether these are set counts.
_BROKERS = {"nodeId", "brokerId", "controllerId", "leaderId"}
_SET_OR_NOT = {"leaderEpoch", "logAppendTimeMs", "transactionStartTimeMs", "sessionId", *_BROKERS}
_COUNTED = {"replicaNodes", "isrNodes"}
# Lists whose order means nothing are keyed by the first of these fields that their items have.
_KEYS = ("name", "topic", "resourceName", "groupId", "transactionalId", "key", "partitionIndex", "index")
_ORDERED = {"records", "fetched"}


class Normaliser:
    def __init__(self) -> None:
        self._ids: dict[str, list[object]] = {kind: [] for kind in _IDS.values()}

    def flatten(self, value: Any, path: str = "") -> Message:
        """Maps paths such as `topics.orders.partitions.0.errorCode` to plain values."""
        field = path.rpartition(".")[2]
        if isinstance(value, list) and value and isinstance(value[0], dict):
            value = _keyed(field, value)
        if not isinstance(value, dict):
            return {path: self._plain(field, value)}
        flat: Message = {}
        for name, inner in value.items():
            if not _IGNORED.fullmatch(name):
                flat |= self.flatten(inner, f"{path}.{name}" if path else name)
        return flat

    def _plain(self, field: str, value: Any) -> Any:
        if field in _IDS and value not in _NO_ID:
            seen = self._ids[_IDS[field]]
            if value not in seen:
                seen.append(value)
            return f"{_IDS[field]} {seen.index(value) + 1}"
        if field in _SET_OR_NOT and value > (0 if field == "sessionId" else -1):
            return "set"
        return len(value) if field in _COUNTED else value


def _keyed(field: str, items: list[Message]) -> Message:
    key = next((key for key in _KEYS if key in items[0]), None)
    if key and field not in _ORDERED and len({item[key] for item in items}) == len(items):
        return {str(item[key]): item for item in sorted(items, key=lambda item: str(item[key]))}
    return {str(position): item for position, item in enumerate(items)}
