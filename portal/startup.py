"""Getting a process ready before it takes work."""

from workflows import registry, values


def warm_up() -> None:
    """Do the slow first-time work now, so that no run or page waits for it."""
    values.retain("warm up", "The secret scanner")
    for versions in registry.definitions.values():
        for definition in versions.values():
            definition.parameters  # noqa: B018
