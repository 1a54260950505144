"""Who and what is asking, as the CI system tells it."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Job:
    # Whoever set this attempt going comes first. None of them may decide.
    people: list[str] = field(default_factory=list)
    details: dict[str, str] = field(default_factory=dict)


def current_job(environment: Mapping[str, str]) -> Job:
    def get(name: str) -> str:
        return environment.get(name, "").strip()

    # On a re-run, GITHUB_ACTOR stays whoever caused the first attempt.
    people = [get("GITHUB_TRIGGERING_ACTOR"), get("GITHUB_ACTOR"), get("GITLAB_USER_LOGIN")]
    # "Name <email>", where the name may be anything at all.
    people.append(get("CI_COMMIT_AUTHOR").rpartition("<")[2].removesuffix(">").strip())
    link = get("CI_JOB_URL")
    if run := get("GITHUB_RUN_ID"):
        link = f"{get('GITHUB_SERVER_URL')}/{get('GITHUB_REPOSITORY')}/actions/runs/{run}"
    details = {
        "repository": get("GITHUB_REPOSITORY") or get("CI_PROJECT_PATH"),
        "ref": get("GITHUB_REF_NAME") or get("CI_COMMIT_REF_NAME"),
        "commit": get("GITHUB_SHA") or get("CI_COMMIT_SHA"),
        "job": link,
    }
    return Job([name for name in people if name], {k: v for k, v in details.items() if v})


def is_bot(name: str) -> bool:
    """A GitHub app, such as dependabot[bot]. No person's login can hold brackets."""
    return name.endswith("[bot]")
