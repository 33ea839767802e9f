"""What an engine answers, in a form that compares exactly."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import lru_cache

MOMENT = re.compile(
    r"([+-]?\d{4,})-(\d\d)-(\d\d)( \(BC\))?"
    r"(?:[T ](\d\d):(\d\d):(\d\d(?:\.\d+)?)(Z|[+-]\d\d(?::\d\d){0,2})?)?"
)
CLOCK = re.compile(r"(\d\d:\d\d:\d\d\.\d*[1-9])0+")
DAYS_IN_400_YEARS = 146_097


@dataclass(frozen=True)
class Answer:
    lines: tuple[str, ...] = ()
    """Each row as a JSON object."""
    error: str | None = None

    def same_rows(self, other: "Answer", in_order: bool) -> bool:
        if self.error or other.error or len(self.lines) != len(other.lines):
            return False
        if self.lines == other.lines or (
            not in_order and sorted(self.lines) == sorted(other.lines)
        ):
            return True
        ours, theirs = map(cells, self.lines), map(cells, other.lines)
        return list(ours) == list(theirs) if in_order else Counter(ours) == Counter(theirs)


_DECODER = json.JSONDecoder(
    parse_float=Decimal,
    parse_constant=str,
    object_pairs_hook=lambda pairs: _values(value for _, value in pairs),
)


@lru_cache(maxsize=4096)
def cells(line: str) -> tuple[object, ...]:
    """The values of a row, which are equal whichever engine printed them."""
    return tuple(_DECODER.decode(line))


def _values(values: Iterable[object]) -> tuple[object, ...]:
    return tuple(map(_value, values))


def _value(value: object) -> object:
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, bool):
        # Python's True equals 1.
        return ("boolean", value)
    return _values(value) if isinstance(value, list) else value


@lru_cache(maxsize=4096)
def _text(text: str) -> object:
    """The engines spell dates and times differently, most of all outside the years 1 to 9999."""
    if clock := CLOCK.fullmatch(text):
        return clock[1]
    if not (moment := MOMENT.fullmatch(text)):
        return text
    year, month, day, is_bc, hour, minute, second, zone = moment.groups()
    cycles, year_in_cycle = divmod(1 - int(year) if is_bc else int(year), 400)
    try:
        days = date(400 + year_in_cycle, int(month), int(day)).toordinal()
    except ValueError:
        return text
    days += cycles * DAYS_IN_400_YEARS
    if hour is None:
        return ("date", days)
    seconds = ((days * 24 + int(hour)) * 60 + int(minute)) * 60 + Decimal(second)
    if zone is None:
        return ("timestamp", seconds)
    if int(year) < 1800 or is_bc:
        # Such offsets have seconds, which one engine cuts and the other rounds.
        return ("early instant", seconds)
    parts = zip(re.findall(r"\d\d", zone), (3600, 60, 1), strict=False)
    offset = sum(int(part) * unit for part, unit in parts)
    return ("instant", seconds + (offset if zone[0] == "-" else -offset))
