"""The manual is complete and true. Its examples run when it is built, so they do not run here."""

import inspect
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace

import bayes_damdp as bd

ROOT = Path(__file__).parents[1]
MODULES = {name: getattr(bd, name) for name in bd.__all__ if inspect.ismodule(getattr(bd, name))}
examples = SimpleNamespace(**runpy.run_path(str(ROOT / "docs/hooks/examples.py")))


def test_a_page_gets_fresh_outputs_and_figures_under_its_examples(tmp_path):
    draw = "```python\nfrom pathlib import Path\nPath('dot.svg').write_text('<svg/>')\nx = 2\n```\n"
    show = "```python\nprint(x + 1)\n```\n"
    page = tmp_path / "sums.md"
    page.write_text(f"{draw}\n{show}\n```text\nstale\n```\n\nThe end.\n")
    markdown, figures = examples.execute(page)
    assert markdown == f"{draw}\n![dot](images/sums/dot.svg)\n\n{show}\n```text\n3\n```\n\nThe end.\n"
    assert figures == {"images/sums/dot.svg": b"<svg/>"}
    page.write_text(markdown)
    assert examples.execute(page).markdown == markdown


def test_a_failing_example_fails_the_build_and_names_its_line(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/index.md").write_text("# Title\n\n```python\nassert 1 > 2\n```\n")
    (tmp_path / "mkdocs.yml").write_text(f"site_name: x\nhooks: ['{ROOT / 'docs/hooks/pages.py'}']\n")
    command, only = [sys.executable, "-m", "mkdocs", "build"], os.environ | {"EXAMPLES": "index"}
    build = subprocess.run(command, cwd=tmp_path, env=only, capture_output=True, text=True)
    assert build.returncode != 0
    assert 'index.md", line 4' in build.stderr


def test_the_reference_has_a_place_for_every_exported_module():
    pages = "".join(page.read_text() for page in ROOT.glob("docs/**/*.md"))
    assert {"priors", "wind"} <= MODULES.keys()
    assert [name for name in MODULES if f"<!-- exports of bayes_damdp.{name} -->" not in pages] == []


def test_the_map_of_the_papers_names_real_code_and_real_tests():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    rows = [line for line in (ROOT / "docs/papers.md").read_text().splitlines() if line.startswith("|")]
    names = re.findall(r"`([\w.]+)`", "".join(rows))
    assert len(names) > 50
    for name in names:
        assert f"def {name}(" in tests if name.startswith("test_") else resolve_name(f"bayes_damdp.{name}"), (
            name
        )
