"""Asks a server for everything that `contents` put there."""

import base64
import json
import urllib.request
from typing import Any

from confluent_kafka import Message

from harness.broker import Stoa, http
from harness.cluster import Cluster

PASSWORD = "a released password"
VIEWS = ["default", "team"]
GROUPS = ["classic", "modern", "outsider", "in_transaction"]


def rest(server: Stoa, route: str, authorization: str | None = None) -> Any:
    headers = {"Authorization": authorization} if authorization else {}
    return json.load(http.open(urllib.request.Request(f"{server.url}/api/v1/{route}", headers=headers)))


def answers(server: Stoa) -> dict[str, Any]:
    """Nothing here changes with time, or with the machine."""
    cluster = Cluster(server.bootstrap)
    topics = [topic["name"] for topic in rest(server, "topics")]
    login = "Basic " + base64.b64encode(f"ana:{PASSWORD}".encode()).decode()
    found = {
        "tables": {view: _tables(server, view) for view in VIEWS},
        "events": {topic: [_event(message) for message in cluster.read(topic)] for topic in topics},
        "settings": {topic: _settings(server, topic) for topic in topics},
        "offsets": {group: cluster.committed(group) for group in GROUPS},
        "users": rest(server, "users", login),
        "acls": rest(server, "acls"),
    }
    return dict(json.loads(json.dumps(found)))


def _tables(server: Stoa, view: str) -> dict[str, Any]:
    def sql(query: str) -> list[str]:
        return server.cli("--view", view, "sql", "--format", "json", query).splitlines()

    listing = "SELECT * FROM information_schema.columns WHERE table_schema <> 'information_schema'"
    tables: dict[str, Any] = {}
    for column in map(json.loads, sql(f"{listing} ORDER BY ordinal_position")):
        table = tables.setdefault(f"{column['table_schema']}.{column['table_name']}", {"columns": []})
        table["columns"].append(f"{column['column_name']} {column['data_type']}")
    for name, table in tables.items():
        table["rows"] = sorted(sql(f"SELECT * FROM {name}"))
    return tables


def _event(message: Message) -> str:
    place = message.partition(), message.offset(), message.timestamp()
    return repr((*place, message.key(), message.value(), message.headers()))


def _settings(server: Stoa, topic: str) -> Any:
    return rest(server, f"topics/{topic}")["settings"]
