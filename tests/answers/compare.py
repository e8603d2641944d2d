"""Reads the queries, and brings the three engines' answers into one form."""

import datetime as dt
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]

HERE = Path(__file__).parent
ERROR = "error"


@dataclass(frozen=True)
class Case:
    query: str
    zone: str
    # For a difference from PostgreSQL: its name in the docs, and Stoa's answer.
    difference: str = ""
    answer: str = ""


def cases() -> Iterator[Case]:
    zones = ["UTC"]
    for line in (HERE / "queries.sql").read_text().splitlines():
        if line.startswith("-- zones:"):
            zones = line.split()[2:]
        elif line and not line.startswith("--"):
            query, _, note = line.partition("; -- ")
            difference, _, answer = note.partition(": ")
            yield from (Case(query.removesuffix(";"), zone, difference, answer) for zone in zones)


def statements() -> list[str]:
    return [text for text in (HERE / "rows.sql").read_text().split(";\n") if text.strip()]


def _number(value: float | Decimal) -> str:
    if not math.isfinite(value):
        return str(float(value))
    # The engines divide to different precisions. What is exact is compared exactly.
    exact = Decimal(str(value))
    if isinstance(value, float) or len(f"{exact:f}".partition(".")[2].rstrip("0")) > 14:
        exact = Decimal(f"{float(value):.12g}")
    text = f"{exact or 0:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def plain(value: Any) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case float() | Decimal():
            return _number(value)
        case dt.datetime() if value.tzinfo:
            return f"{value.astimezone(dt.UTC).replace(tzinfo=None).isoformat()}Z"
        case dt.date() | dt.time():
            return value.isoformat()
        case pa.MonthDayNano():
            return plain(
                dt.timedelta(days=30 * value.months + value.days, microseconds=value.nanoseconds // 1000)
            )
        case dt.timedelta():
            # With pandas installed, Arrow gives a subclass that is printed otherwise.
            return dt.timedelta.__str__(value)
        case dict():
            return plain(list(value.values()))
        case list() | tuple():
            return f"[{', '.join(map(plain, value))}]"
        case _:
            return str(value)


def arrow_rows(table: Any) -> list[Any]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def answer(fetch: Callable[[str], list[Any]], query: str, refusal: type[Exception]) -> str:
    """The rows in their order if the query has one, and otherwise sorted."""
    try:
        rows = [" ".join(map(plain, row)) for row in fetch(query)]
    except refusal:
        return ERROR
    return "; ".join(rows if " ORDER BY " in query.rpartition(")")[2] else sorted(rows))
