"""What the gate page adds where a rule asks for a passkey."""

import json
from contextlib import suppress
from typing import Any

from django.http import JsonResponse, QueryDict

from approvals.access import Access
from approvals.gates.decisions import ask_for_passkey
from approvals.models import Account, Approval, Passkey
from approvals.passkeys import site
from approvals.policy.needs import Progress, depends_on_answer
from portal.web.passkey_prompts import prompt
from workflows.validation.values import Json, digest, encode


def passkey_context(access: Access, progress: Progress) -> dict[str, Any]:
    """For an open gate. It makes a query only if a rule asks for a passkey."""
    if not progress.passkey:  # Another answer may still need one.
        gate = progress.approval
        return {"may_need_passkey": bool(gate.policy_version) and depends_on_answer(gate)}
    holders = set(Passkey.objects.filter(rp_id=site.rp_id()).values_list("account", flat=True))
    return {
        "needs_passkey": True,
        "may_need_passkey": True,
        "passkey_may_not_apply": all(r.awaits_answer for r in progress.rules if r.passkey),
        "passkey_holders": holders,
        "has_passkey": access.account.pk in holders,
        "why_no_passkeys": site.why_unusable(),
    }


def prompt_to_approve(approval: Approval, actor: Account, typed: Json) -> JsonResponse:
    asked = ask_for_passkey(approval, actor=actor, answer=typed)
    if asked is None:
        return prompt()
    options, answer = asked
    return prompt(get=options, passkey_answer=f"{digest(typed)} {encode(answer)}")


def as_signed(typed: Json, posted: QueryDict) -> Json:
    """What was typed, with the defaults that it had when the passkey signed it.

    A model's default may be a fresh ID or the time, and would never come out the same twice.
    """
    of_typed, _, answer = posted.get("passkey_answer", "").partition(" ")
    if answer and of_typed == digest(typed):
        with suppress(ValueError, RecursionError):
            return json.loads(answer)
    return typed
