"""Run the manual's Python examples, and put what they print and draw under them.

    python docs/hooks/examples.py docs/quickstart.md            # run one page, and show what it prints
    python docs/hooks/examples.py docs/quickstart.md --write    # also store its outputs and figures

A page's ``python`` blocks run in order, in a folder that holds only ``models`` and ``experiments``. What a
block prints becomes the ``text`` block under it. A PNG or SVG file that it saves in that folder becomes
``images/<page>/<file>``, and is shown under the block unless the page links to it somewhere.

The site always gets fresh outputs. The stored ones are for people who read the Markdown.
"""

import argparse
import contextlib
import gc
import io
import re
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = re.compile(
    r"(?P<block>^```python\n(?P<code>.*?)^```\n)(?P<output>\n```text\n.*?^```\n)?", re.DOTALL | re.MULTILINE
)


class Executed(NamedTuple):
    """A page's Markdown with fresh outputs, and its figures by their paths from the page's folder."""

    markdown: str
    figures: dict[str, bytes]


def execute(page: Path) -> Executed:
    """Run a page's examples. An error in one is raised with the page's own line numbers."""
    import matplotlib.pyplot as plt
    import pandas as pd

    gc.set_threshold(50_000)  # tracing makes many objects that last, and each full collection walks them all
    page = page.resolve()
    source, namespace, figures = page.read_text(encoding="utf-8"), {"__name__": "__main__"}, {}
    images = "docs/images/readme" if page.parent == ROOT else f"images/{page.stem}"

    def with_output(example: re.Match[str]) -> str:
        padding = "\n" * source.count("\n", 0, example.start("code"))
        with contextlib.redirect_stdout(io.StringIO()) as stream:
            exec(compile(padding + example["code"], str(page), "exec"), namespace)
        printed = "\n".join(line.rstrip() for line in stream.getvalue().splitlines()).strip("\n")
        shown = f"\n```text\n{printed}\n```\n" if printed else example["output"] or ""
        for file in sorted([*Path().glob("*.png"), *Path().glob("*.svg")]):
            link = f"{images}/{file.name}"
            if link not in figures and f"({link})" not in source:
                shown += f"\n![{file.stem}]({link})\n"
            figures[link] = file.read_bytes()
        plt.close("all")
        return example["block"] + shown

    plt.switch_backend("agg")
    # Without a terminal to measure, pandas would hide columns.
    tables = pd.option_context("display.width", 110, "display.max_columns", 20)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), plt.rc_context(), tables:
        for name in "models", "experiments":
            Path(name).symlink_to(ROOT / name)
        return Executed(EXAMPLE.sub(with_output, source), figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pages", nargs="+", type=Path)
    parser.add_argument("--write", action="store_true", help="store the outputs and figures in the docs")
    arguments = parser.parse_args()
    for page in arguments.pages:
        start = time.process_time()
        markdown, figures = execute(page)
        for example in EXAMPLE.finditer(markdown):
            print(example["output"] or "", end="")
        print(f"{page}: {len(figures)} figures, {time.process_time() - start:.0f} s of CPU")
        if arguments.write:
            page.write_text(markdown, encoding="utf-8")
            for link, content in figures.items():
                (page.parent / link).parent.mkdir(parents=True, exist_ok=True)
                (page.parent / link).write_bytes(content)


if __name__ == "__main__":
    main()
