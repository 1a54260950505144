"""A mock bank. Run it beside the server, with COUNTERSIGN_URL and its own COUNTERSIGN_TOKEN."""

import json
import os
import time
from collections.abc import Callable
from pathlib import Path

import httpx


def confirm_transfers(send: Callable[[str, dict[str, str], str], object]) -> None:
    """Call `send(run_id, data, key)` for each transfer that has not been confirmed."""
    for path in sorted(Path(os.environ.get("PAYABLES_DIR", "books")).glob("transfers/*.json")):
        if not path.with_suffix(".confirmed").exists():
            transfer = json.loads(path.read_bytes())
            reference = f"SAMPLE-{path.stem[:8].upper()}"
            data = {"reference": reference, "amount": transfer["amount"]}
            send(transfer["run_id"], data, reference)
            path.with_suffix(".confirmed").touch()


def post(run_id: str, data: dict[str, str], key: str) -> None:
    run = f"{os.environ['COUNTERSIGN_URL']}/api/v1/workflows/supplier-invoice/runs/{run_id}"
    headers = {"Authorization": f"Bearer {os.environ['COUNTERSIGN_TOKEN']}"}
    body = {"data": data, "idempotencyKey": key}
    reply = httpx.post(f"{run}/callbacks/bank", json=body, headers=headers)
    if reply.status_code != 409:  # The run has ended, and needs no confirmation.
        reply.raise_for_status()


if __name__ == "__main__":
    while True:
        try:
            confirm_transfers(post)
        except httpx.HTTPError as error:
            print(f"Will try again: {error}")
        time.sleep(2)
