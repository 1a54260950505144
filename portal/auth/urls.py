"""Only these of django-allauth's routes exist: there is no sign-up, reset by mail or email page."""

from allauth.account import views as signin
from allauth.mfa.base import views as mfa
from allauth.mfa.totp import views as totp
from django.urls import include, path, re_path
from django.views.decorators.cache import never_cache

from approvals.accounts.credentials import SSO

from . import account, invitations, passkeys
from .sso import views as sso

urlpatterns = [
    path("", account.page, name="account"),
    path("", account.page, name="mfa_index"),  # Where django-allauth's two-factor pages return.
    path("mail/", account.set_mail, name="account_mail"),
    path("tokens/", account.new_token, name="account_new_token"),
    path("tokens/<uuid:public_id>/revoke/", account.revoke_token, name="account_revoke_token"),
    path("stand-ins/", account.name_stand_in, name="account_name_stand_in"),
    path("stand-ins/<int:id>/end/", account.end_stand_in, name="account_end_stand_in"),
    path("passkeys/add/", passkeys.add, name="account_add_passkey"),
    path("passkeys/<int:id>/", passkeys.change, name="account_passkey"),
    path("passkeys/<int:id>/public-key/", passkeys.public_key, name="account_passkey_public_key"),
    re_path(
        "^passkeys/ask/(?P<purpose>add|remove|stand-in)/$", passkeys.ask, name="account_ask_passkey"
    ),
    path("password/change/", account.change_password, name="account_change_password"),
    path("invitation/", invitations.accept, name="invitation"),
    path("login/", signin.login, name="account_login"),
    path("logout/", signin.logout, name="account_logout"),
    path("reauthenticate/", signin.reauthenticate, name="account_reauthenticate"),
    path("2fa/authenticate/", mfa.authenticate, name="mfa_authenticate"),
    path("2fa/reauthenticate/", mfa.reauthenticate, name="mfa_reauthenticate"),
    path("2fa/totp/activate/", never_cache(totp.activate_totp), name="mfa_activate_totp"),
    path("2fa/totp/deactivate/", totp.deactivate_totp, name="mfa_deactivate_totp"),
    path("2fa/recovery-codes/", include("allauth.mfa.recovery_codes.urls")),
    path("sso/", sso.start, name="sso_start"),
    path("sso/connect/", sso.connect, name="sso_connect"),
    path("sso/callback/", sso.callback, {"provider_id": SSO}, name="openid_connect_callback"),
]
