"""Each page's Python examples run, in order, in a folder that holds only ``models`` and ``experiments``."""

import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if EXAMPLE.search(page.read_text())
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_run(page, tmp_path, monkeypatch):
    for folder in "models", "experiments":
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example in EXAMPLE.findall(page.read_text()):
        exec(compile(example, str(page), "exec"), namespace)


def test_the_map_of_the_papers_names_real_code_and_real_tests():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    rows = [line for line in (ROOT / "docs/papers.md").read_text().splitlines() if line.startswith("|")]
    names = re.findall(r"`([\w.]+)`", "".join(rows))
    assert len(names) > 50
    for name in names:
        assert f"def {name}(" in tests if name.startswith("test_") else resolve_name(f"bayes_damdp.{name}"), (
            name
        )
