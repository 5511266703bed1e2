repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and import-linter
        entry: make lint
        language: system
        pass_filenames: false
        types_or: [python, toml, markdown]
