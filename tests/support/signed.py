"""Reading what the server signs, with a JOSE library other than the one that signed it."""

import json

from joserfc import jws
from joserfc.jwk import KeySet

from approvals import receipts
from approvals.models import Approval
from approvals.signing import jwks


def opened(compact, typ):
    signed = jws.deserialize_compact(compact, KeySet.import_key_set(jwks()), ["ES256"])
    assert signed.protected["typ"] == typ
    return json.loads(signed.payload)


def receipt_of(gate):
    return opened(receipts.issue(Approval.objects.get(pk=gate.pk)).jws, "countersign-receipt+jws")
