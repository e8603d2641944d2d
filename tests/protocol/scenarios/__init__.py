"""Every public function in these modules is a scenario: it makes requests, and notes the answers."""

import inspect
from collections.abc import Callable

from protocol.scenarios import (
    classic_groups,
    configs,
    connections,
    consumer_groups,
    fetching,
    group_offsets,
    producing,
    topics,
    transactions,
)
from protocol.session import Session

_MODULES = (
    connections,
    topics,
    configs,
    producing,
    fetching,
    group_offsets,
    classic_groups,
    consumer_groups,
    transactions,
)

SCENARIOS: dict[str, Callable[[Session], None]] = {
    name: function
    for module in _MODULES
    for name, function in inspect.getmembers(module, inspect.isfunction)
    if function.__module__ == module.__name__ and not name.startswith("_")
}
