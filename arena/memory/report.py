"""The accounts, as a record and as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from arena.memory.records import Bucket, Ticket
from arena.memory.sizes import format_size

HOLDERS_IN_AN_ERROR = 5


@dataclass(frozen=True)
class Stats:
    """An arena's accounts. Sizes are bytes, rounded up to 256."""

    capacity: int
    """Reserved now."""
    in_use: int
    exported: int
    """Ended, but held by an export or a call in flight."""
    cached: int
    peak: int
    """The most that was ever in use."""
    largest_free: int
    """The largest request that would succeed without growing."""
    hits: int
    misses: int
    reservations: int
    """Slabs ever taken from the driver."""


def describe_ticket(ticket: Ticket) -> str:
    text = str(ticket.bucket.layout)
    details = ticket.details
    if details is not None:
        text += f" ({details.label})" if details.label else ""
        text += f", taken at {details.taken_at}" if details.taken_at else ""
    return text


def describe_holders(tickets: Iterable[Ticket]) -> list[str]:
    """A line for each kind of holder, the biggest first."""
    counts: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    for ticket in tickets:
        exported = ticket.details is not None and ticket.details.exported
        holder = describe_ticket(ticket) + (", ended but held by an export or a call" if exported else "")
        counts[holder] += 1
        sizes[holder] += ticket.block.size
    return [f"{format_size(size):>10} in {counts[holder]} x {holder}" for holder, size in sizes.most_common()]


def describe_accounts(stats: Stats) -> str:
    return (
        f"capacity {format_size(stats.capacity)}, in use {format_size(stats.in_use)}, "
        f"exported {format_size(stats.exported)}, largest free range {format_size(stats.largest_free)}"
    )


def describe_exhaustion(buckets: Sequence[Bucket], limit: int, stats: Stats, tickets: list[Ticket]) -> str:
    size = sum(bucket.size for bucket in buckets)
    wanted = Counter(str(bucket.layout) for bucket in buckets if bucket.size)
    request = " + ".join(layout if count == 1 else f"{count} x {layout}" for layout, count in wanted.items())
    if size > limit:
        advice = f"That is more than its limit of {format_size(limit)}: give it a larger capacity or limit."
    elif size <= limit - stats.capacity:
        advice = "The device has no more memory to give: release arrays, or work on smaller ones."
    else:
        advice = "Release arrays, or give it a larger capacity or limit."
    text = (
        f"The arena has no room for {format_size(size)} ({size} bytes) for {request}: "
        f"{describe_accounts(stats)}. {advice}"
    )
    holders = describe_holders(tickets)[:HOLDERS_IN_AN_ERROR]
    return "\n".join([f"{text} The biggest holders:", *holders]) if holders else text
