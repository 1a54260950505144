"""What the server hands to an auditor, and what a server that lies could."""

import hashlib
import io
import json

import jwt
from countersign_client.verify.signatures import EXPORT, RECEIPT
from django.core.management import call_command

from approvals.audit.formats import FORMATS
from approvals.receipts import issue
from approvals.signing import sign


def receipt_of(run):
    return issue(run.approvals.order_by("created_at", "pk").first())


def signed_again(receipt, **changes):
    return sign(receipt.payload | changes, RECEIPT)


def export(format, *options):
    out = io.StringIO(newline="")
    call_command("export_audit", "--format", format, *options, stdout=out, stderr=io.StringIO())
    return out.getvalue().encode()


def split(exported):
    """The bytes that are signed, and the JWS."""
    *lines, last = exported.splitlines(keepends=True)
    return b"".join(lines), max(last.split(b'"'), key=len).decode()


def export_signed_again(exported, change):
    body, jws = split(exported)
    body, claims = change(body), jwt.decode(jws, options={"verify_signature": False})
    claims |= {"bytes": len(body), "sha256": hashlib.sha256(body).hexdigest()}
    return body + FORMATS[claims["fileFormat"]].last_line(sign(claims, EXPORT)).encode()


def segment(value):
    return jwt.utils.base64url_encode(json.dumps(value).encode()).decode()


def with_header(jws, **changes):
    return f"{segment(jwt.get_unverified_header(jws) | changes)}.{jws.partition('.')[2]}"


def unsigned(jws, alg="none"):
    return with_header(jws, alg=alg).rpartition(".")[0] + "."
