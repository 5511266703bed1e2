"""MkDocs hooks that put the README, the contributors' guide and the examples on the site."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: Any) -> Files:
    pages = {"index.md": _read("README.md"), "CONTRIBUTING.md": _read("CONTRIBUTING.md")}
    pages = {name: text.replace("](docs/", "](") for name, text in pages.items()}
    for example in ROOT.glob("examples/*.py"):
        code = _read(example)
        pages[f"examples/{example.stem}.md"] = f"# {example.name}\n\n```python\n{code}```\n"
    pages["licence.md"] = f"# Licence\n\n```text\n{_read('LICENSE')}```\n"
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown: str, **context: Any) -> str:
    markdown = markdown.replace("](LICENSE)", "](licence.md)")
    return re.sub(r"\]\((?:\.\./)?(examples/\w+)\.py\)", r"](\1.md)", markdown)


def _read(path: str | Path) -> str:
    return (ROOT / path).read_text(encoding="utf-8")
