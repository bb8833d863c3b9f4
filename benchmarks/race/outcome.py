"""Judging a row from its contenders' times and errors."""

from collections.abc import Mapping
from typing import NamedTuple

from benchmarks.race.row import OURS, Row


class Result(NamedTuple):
    seconds: float
    error: float


class Peer(NamedTuple):
    name: str
    seconds: float
    error: float
    ratio: float  # its time over ours


class Outcome(NamedTuple):
    row: Row
    ours: Result
    peer: Peer  # the fastest that is as accurate as we are; if none is, the most accurate
    rough: Peer | None  # the fastest of all, if that is another
    verdict: str


def judge(row: Row, results: Mapping[str, Result]) -> Outcome:
    ours = results[OURS]
    peers = [
        Peer(name, seconds, error, seconds / ours.seconds)
        for name, (seconds, error) in sorted(results.items(), key=lambda item: item[1].seconds)
        if name != OURS
    ]
    least = min(peer.error for peer in peers)
    limit = ours.error + row.equal_within if least <= ours.error + row.equal_within else least
    peer = next(peer for peer in peers if peer.error <= limit)
    verdict = "met" if peer.ratio >= row.required else "short"
    if least < ours.error - row.equal_within:
        verdict = "less accurate"
    return Outcome(row, ours, peer, peers[0] if peers[0] != peer else None, verdict)
