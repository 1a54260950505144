"""Accounts, sign-in and object permissions."""

AUTH_USER_MODEL = "approvals.Account"
KNOX_TOKEN_MODEL = "approvals.Token"
AUTHENTICATION_BACKENDS = [
    "allauth.account.auth_backends.AuthenticationBackend",
    "guardian.backends.ObjectPermissionBackend",
]
ANONYMOUS_USER_NAME = None
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "/"
COUNTERSIGN_OIDC_GROUPS: list[tuple[str, str]] = []
ACCOUNT_ADAPTER = "portal.people.signin.AccountAdapter"
ACCOUNT_LOGIN_METHODS = {"username", "email"}
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_LOGOUT_REDIRECT_URL = "account_login"
