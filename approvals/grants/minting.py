"""An approval mints one grant for each entry of its gate's `connectors`."""

from approvals.gates import call_keys
from approvals.gates.terms import calls_of
from approvals.models import Approval, Grant
from workflows.store import rows
from workflows.validation.values import digest


def mint(approval: Approval) -> None:
    for entry, call in enumerate(calls_of(approval.connectors)):
        arguments = call.arguments_given(approval.answer)
        whole = call.answered is True
        grant = rows.new(
            Grant,
            approval_id=approval.pk,
            entry=entry,
            connector=call.connector,
            arguments=arguments,
            from_whole_answer=whole,
            digest="" if arguments is None or whole else digest(arguments),
            call_key=call_keys.key_given(approval.workflow_id, call, arguments),
        )
        rows.insert(grant)
