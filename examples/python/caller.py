"""Asks Tidegate's decision API whether a client may go on. Needs only the standard library.

    python3 examples/python/caller.py api alice
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NotRequired, TypedDict, cast
from urllib.error import HTTPError
from urllib.request import Request, urlopen

TIDEGATE = os.environ.get("TIDEGATE_URL", "http://127.0.0.1:8081")


class Decision(TypedDict):
    allowed: bool
    rule: NotRequired[str]
    limit: NotRequired[int]
    remaining: NotRequired[int]
    reset_at: NotRequired[int]
    retry_after: NotRequired[int]  # absent when waiting will not help
    delay_ms: NotRequired[int]
    ticket: NotRequired[str]
    error: NotRequired[str]


class Refused(Exception):
    def __init__(self, decision: Decision) -> None:
        super().__init__(decision.get("error"))
        self.retry_after = decision.get("retry_after")


@dataclass
class Work:
    """Set `status` and `cost` before leaving the block, for `charge_when` and `settle`."""

    remaining: int | None
    status: int | None = None
    cost: int | None = None


def post(path: str, body: dict[str, object]) -> object:
    request = Request(TIDEGATE + path, json.dumps(body).encode(), {"Content-Type": "application/json"})
    try:
        with urlopen(request, timeout=5) as response:
            return json.load(response)
    except HTTPError as error:
        if error.code in (403, 429, 503):  # refusals, with the same body as an admission
            return json.load(error)
        raise RuntimeError(f"Tidegate answered {error.code}: {error.read().decode()}") from None


@contextmanager
def limited(rule: str, client: str) -> Iterator[Work]:
    """Runs the block if `rule` admits `client`, and frees any slot afterwards."""
    decision = cast(Decision, post("/v1/check", {"rule": rule, "client": client}))
    if not decision["allowed"]:
        raise Refused(decision)
    work = Work(decision.get("remaining"))
    try:
        time.sleep(decision.get("delay_ms", 0) / 1000)
        yield work
    finally:
        if "ticket" in decision:
            post("/v1/finish", {"ticket": decision["ticket"], "status": work.status, "cost": work.cost})


if __name__ == "__main__":
    try:
        with limited(rule=sys.argv[1], client=sys.argv[2]) as work:
            print(f"allowed, {work.remaining} remaining")
            work.status = 200
    except Refused as refusal:
        sys.exit(f"refused, retry after {refusal.retry_after} s")
