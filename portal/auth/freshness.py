"""What shows that a change to who can approve comes from the person, and not from their session.

That is one of their passkeys, which the action checks, or else a fresh sign-in.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from allauth.account.adapter import get_adapter
from allauth.account.authentication import get_authentication_records
from allauth.core.exceptions import ReauthenticationRequired
from django.http import HttpRequest

from approvals.accounts.changes import locked_accounts
from approvals.errors import Forbidden
from approvals.models import Account
from approvals.passkeys.proofs import has_passkey

from .signin import FRESH_SECONDS
from .sso.views import provider_name


def must_visit_provider(request: HttpRequest) -> bool:
    """For someone with no password. A code proves nothing: a session can turn two-factor on."""
    me = cast(Account, request.user)
    if me.has_usable_password():
        return False
    records = get_authentication_records(request, me)
    signed_in = [record["at"] for record in records if record["method"] == "socialaccount"]
    return time.time() - max(signed_in, default=0) >= FRESH_SECONDS and not has_passkey(me)


def require_fresh(request: HttpRequest) -> None:
    """Unless they have a passkey. Someone with a password is asked for it, and comes back."""
    me = cast(Account, request.user)
    if must_visit_provider(request):
        raise Forbidden(f"Sign in with {provider_name() or 'your provider'} again first.")
    is_stale = me.has_usable_password() and get_adapter(request).is_reauthentication_required(
        app=""
    )
    if is_stale and not has_passkey(me):
        raise ReauthenticationRequired


@contextmanager
def while_fresh(request: HttpRequest) -> Iterator[None]:
    """For the action itself. Their last passkey must not go between this check and its own."""
    with locked_accounts():
        require_fresh(request)
        yield
