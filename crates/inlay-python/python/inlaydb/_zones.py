"""The time zone of an Arrow type. The native module calls this."""

from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo


def named(name: str) -> tzinfo | None:
    if name.startswith(("+", "-")):
        return datetime.fromisoformat(f"2000-01-01T00:00{name}").tzinfo
    return UTC if name == "UTC" else ZoneInfo(name)
