"""Keeping a host's delay between the things that a browser does there.

The download slot spaces out requests, but a browser acts later than its request left the slot, and may
act many times. So each action books a turn in the same slot, which static requests then respect too.
"""

import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from scrapy.core.downloader import Slot

MAX_RETRY_AFTER = 600


@dataclass
class Host:
    """What the browsers at one host share. One at a time holds ``queue`` and waits for its turn."""

    queue: threading.Lock = field(default_factory=threading.Lock)
    acted: float = float("-inf")


class Pace:
    """One request's turns. Make it as the request leaves the slot; enter it around each action."""

    def __init__(self, slot: Slot, host: Host) -> None:
        self._slot, self._host = slot, host
        self._own_turn: float | None = slot.lastseen if slot.lastseen <= time.monotonic() else None

    def __enter__(self) -> None:
        slot = self._slot
        with self._host.queue:
            unused = slot.lastseen == self._own_turn
            turn = slot.lastseen + (0 if unused else slot.delay)
            self._own_turn = None
            while (due := max(turn, self._host.acted + slot.delay)) > time.monotonic():
                slot.lastseen = max(slot.lastseen, due)
                time.sleep(max(0, due - time.monotonic()))
            self.touch()

    def __exit__(self, *_: object) -> None:
        # The server saw the action at some time before now, so the delay counts from here.
        self.touch()

    def touch(self, ahead: float = 0) -> None:
        moment = time.monotonic() + ahead
        self._host.acted = max(self._host.acted, moment)
        self._slot.lastseen = max(self._slot.lastseen, moment)

    def obey_retry_after(self, headers: Mapping[str, str]) -> None:
        """For a page's own requests, whose refusals no middleware sees."""
        seconds = next((value for name, value in headers.items() if name.lower() == "retry-after"), "")
        if seconds.isdecimal():
            self.touch(min(int(seconds), MAX_RETRY_AFTER))
