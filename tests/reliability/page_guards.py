"""The checks that keep a page from deciding what it did not show, in the format of guards.py."""

_TEST = "portal/pages/gates/test_policy.py::test_"
_AS_IT_SAID = f"{_TEST}a_vote_is_never_cast_for_another_than_the_page_said"

OF_PAGES = {
    "page: a proposal in a batch": (
        "portal/pages/gates/batch.py",
        "if row.approval.is_proposal:",
        "if False:",
        f"{_TEST}a_proposal_is_never_decided_from_a_table",
    ),
    "page: for whom a batch votes": (
        "portal/pages/gates/batch.py",
        "other = capacity_named(as_whom)",
        "other = None",
        _AS_IT_SAID,
    ),
    "page: for whom a form votes": (
        "portal/pages/gates/views.py",
        'stands_for=capacity_named(request.POST.get("for", "")),',
        "",
        _AS_IT_SAID,
    ),
}
