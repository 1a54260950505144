# The tools come from .venv, which `scripts/test` makes, so their versions are the pinned ones.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        types: [python]
        pass_filenames: false
      - id: layers
        name: layer rule
        entry: .venv/bin/lint-imports
        language: system
        types: [python]
        pass_filenames: false
