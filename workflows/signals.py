"""How the engine tells the layers above it what happened, without importing them."""

from enum import StrEnum, auto

from django.dispatch import Signal


class WaitEvent(StrEnum):
    """What `run_changed` tells of callbacks and children."""

    CALLBACK_AWAITED = auto()
    CALLBACK_RECEIVED = auto()
    CALLBACK_TAKEN = auto()
    CALLBACK_SET_ASIDE = auto()
    CALLBACK_EXPIRED = auto()
    CALLBACK_WITHDRAWN = auto()
    CHILD_STARTED = auto()
    CHILD_ENDED = auto()


# (requested_by, workflow_id) A gate will open in the next commit. A receiver returns each
# `Prefetch` that its `gates_changed` will need, and they are then loaded with the run's lock.
gate_opening = Signal(use_caching=True)

# (change) A run's gates or questions opened or closed. Sent under its lock, in a savepoint: if a
# receiver fails, they still stand and the run stays `unreconciled` for the sweep to repair.
gates_changed = Signal(use_caching=True)

# (change, event, actor, detail) An `Event.Type` or `WaitEvent` that an auditor would ask about.
# Receivers share the transaction, so their failure undoes the change. `actor` may be empty.
run_changed = Signal(use_caching=True)

# (run) The run has work to do, or will once a commit under way ends. It may be lost, so
# workers also look for pending runs themselves.
run_due = Signal(use_caching=True)
