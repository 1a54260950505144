"""How the engine tells the layers above it what happened, without importing them."""

from django.dispatch import Signal

# (requested_by) A gate will open in the next commit. A receiver returns a `Prefetch` that its
# `gates_changed` will need, which is then loaded with the run's lock.
gate_opening = Signal(use_caching=True)

# (change) A run's gates opened or closed. Sent under the run's lock, in a savepoint: if a receiver
# fails, the gates still stand and the run stays `unreconciled` for the sweep to repair.
gates_changed = Signal(use_caching=True)

# (change, event, actor, detail) An `Event.Type` that an auditor would ask about. Receivers share
# the transaction, so their failure undoes the change. `actor` is empty when nobody acted.
run_changed = Signal(use_caching=True)

# (run) The run has work to do, or will once a commit under way ends. It may be lost, so
# workers also look for pending runs themselves.
run_due = Signal(use_caching=True)
