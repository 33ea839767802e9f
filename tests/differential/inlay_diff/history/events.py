"""What Inlay did in a step, told from where its rows went. It shows what a run has covered."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from enum import Enum


class Event(Enum):
    CHANGED = "rows changed"
    LINEAGE = "rows changed, and their ids were checked"
    PAIRED = "the feed gave an update"
    RANGE = "the feed of several commits was replayed"
    TRANSACTION = "a transaction changed rows"
    MOVED = "a row moved to another partition"
    DEFERRED = "an update was deferred"
    CARRIED_AGAIN = "a carried row was updated again"
    CARRIERS_MERGED = "carriers were merged"
    FOLDED = "a write folded"
    OPTIMIZED = "upkeep took rows out of carriers"
    SMALL_FILES_MERGED = "small files were merged after the commit"
    UPGRADED = "the format was upgraded"
    SWITCHED = "the mode was switched"


@dataclass(frozen=True)
class Place:
    file: str
    partition: object

    @property
    def is_carrier(self) -> bool:
        return self.file.endswith("-carrier.parquet")


def movements(
    before: Mapping[int, Place], after: Mapping[int, Place], assigned: Set[int], is_write: bool
) -> set[Event]:
    """The rows are named by their identities."""
    moves = [(key, old, after[key]) for key, old in before.items() if after.get(key, old) != old]
    spliced = {new for _, old, new in moves if not old.is_carrier}
    events = set()
    for key, old, new in moves:
        if old.partition != new.partition:
            events.add(Event.MOVED)
        elif new.is_carrier and not old.is_carrier:
            events.add(Event.DEFERRED)
        elif new.is_carrier:
            events.add(Event.CARRIED_AGAIN if key in assigned else Event.CARRIERS_MERGED)
        elif old.is_carrier and new in spliced:
            events.add(Event.FOLDED if is_write else Event.OPTIMIZED)
    return events
