"""`patched`: old and new code in one function, for runs on either side of a change."""

from workflows import positions
from workflows.models import Event
from workflows.runtime.branch import Branch
from workflows.runtime.current import current_branch
from workflows.validation.names import check_name

Type = Event.Type


def patched(name: str) -> bool:
    """False for a run that had passed this point before the code asked, and otherwise true.

    A branch gets the same answer each time that it asks about one name. The call takes no
    position, so it can be removed, with the old code, once no live run gets False.
    """
    branch = current_branch("patched()")
    branch.require_running()
    if check_name(name, "A patch's name") not in branch.patches:
        branch.patches = branch.patches | {name: _applies(branch, name)}
    branch.context.journal.patches.add((name, branch.patches[name]))
    return branch.patches[name]


def _applies(branch: Branch, name: str) -> bool:
    journal, here = branch.context.journal, branch.position
    marker = positions.patch(here)
    if any(entry.data()["name"] == name for entry in journal.at(marker)):
        return True
    if branch.joined or journal.at(here) or here in journal.held_calls or _has_ended(branch):
        return False
    branch.recorded(here, "patched()")
    branch.defer_event(Type.PATCH_APPLIED, {"name": name}, marker)
    return True


def _has_ended(branch: Branch) -> bool:
    """Whether it once ended here. A failure that a retry has set aside does not count."""
    if not branch.prefix:
        return False
    journal, join = branch.context.journal, positions.join(positions.forks(branch.prefix)[-1][0])
    while True:
        ends = journal.at(positions.end(branch.position, join))
        if join not in journal.reopened:
            return bool(ends)
        if ends and "error" not in ends[-1].data():
            return True
        join = positions.reopened(join)
