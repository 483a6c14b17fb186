# The tools come from .venv, so these are the versions that CI runs. Install with: .venv/bin/pre-commit install
repos:
  - repo: local
    hooks:
      - { id: ruff-check, name: ruff check, entry: .venv/bin/ruff check --fix, language: system, types: [python] }
      - { id: ruff-format, name: ruff format, entry: .venv/bin/ruff format, language: system, types: [python] }
      - { id: mypy, name: mypy, entry: .venv/bin/mypy, language: system, files: ^src/, pass_filenames: false }
      - id: lint-imports
        name: import rules
        entry: .venv/bin/lint-imports
        language: system
        files: ^src/
        pass_filenames: false
