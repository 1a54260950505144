from django.urls import path

from . import drafting, editing, proposal, reading

_POLICY = "workflows/<str:workflow>/policy"

urlpatterns = [
    path("policies", reading.policy_list, name="policies"),
    path(_POLICY, reading.policy_page, name="policy"),
    path(f"{_POLICY}/versions/<int:version>", reading.version_page, name="policy-version"),
    path(f"{_POLICY}/draft", drafting.draft_page, name="policy-draft"),
    path(f"{_POLICY}/draft/copy", drafting.copy_page, name="policy-copy"),
    path(f"{_POLICY}/draft/rule", editing.rule_page, name="policy-rule"),
    path(f"{_POLICY}/draft/preview", editing.preview, name="policy-preview"),
    path(f"{_POLICY}/draft/propose", drafting.propose_page, name="policy-propose"),
    path("approvals/<uuid:id>/withdraw", proposal.withdraw_page, name="policy-withdraw"),
]
