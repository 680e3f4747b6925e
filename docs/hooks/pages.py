"""MkDocs hooks: run the examples, list the exported names, and typeset the equations without a script.

``EXAMPLES="quickstart logs" mkdocs build`` runs only those pages' examples, and ``EXAMPLES=`` none.
The other pages then show their stored outputs.
"""

import html
import io
import multiprocessing
import os
import posixpath
import re
import site
from concurrent.futures import ProcessPoolExecutor
from inspect import getmembers_static, isclass, ismodule
from pathlib import Path
from pkgutil import resolve_name
from typing import Protocol

from examples import EXAMPLE, ROOT, execute
from mkdocs.structure.files import File

EQUATIONS = re.compile(r"^```math\n(.*?)\n```$", re.DOTALL | re.MULTILINE)
EXPORTS = re.compile(r"^<!-- exports of ([\w.]+) -->$", re.MULTILINE)
MOST_WORKERS = 4  # each holds its own JAX and compiled code


def on_files(files, config):
    """Replace each page that has examples, and its figures, by what running it gives."""
    pages = {Path(file.abs_src_path): file for file in files.documentation_pages()}
    for path, (markdown, figures) in _execute_all([*pages, ROOT / "README.md"]).items():
        if path in pages:
            pages[path].content_string = markdown
            for link, content in figures.items():
                uri = posixpath.join(posixpath.dirname(pages[path].src_uri), link)
                if stored := files.get_file_from_path(uri):
                    files.remove(stored)
                files.append(File.generated(config, uri, content=content))
    return files


def on_page_markdown(markdown, **_):
    """Fill in the reference, and draw each ``math`` block, which git hosts typeset themselves."""
    markdown = EXPORTS.sub(lambda mark: _directives(mark[1], markdown), markdown)
    return EQUATIONS.sub(lambda block: _typeset(block[1]), markdown)


def _execute_all(paths):
    chosen = os.environ.get("EXAMPLES")
    if chosen is not None:
        by_name = {path.stem: path for path in paths}
        paths = [by_name[name] for name in chosen.split()]
    lengths = {
        path: sum(len(example["code"]) for example in EXAMPLE.finditer(path.read_text(encoding="utf-8")))
        for path in paths
    }
    # The longest go first, so that the workers finish together.
    paths = sorted(filter(lengths.get, paths), key=lengths.get, reverse=True)
    with ProcessPoolExecutor(
        min(os.cpu_count() or 1, MOST_WORKERS),
        multiprocessing.get_context("spawn"),
        initializer=site.addsitedir,
        initargs=(str(Path(__file__).parent),),
    ) as pool:
        return dict(zip(paths, pool.map(execute, paths), strict=True))


def _directives(path, markdown):
    """Ask mkdocstrings for each name by itself: given a module, it skips any that it cannot find."""
    module, main = resolve_name(path), resolve_name("bayes_damdp")
    names = [name for name in sorted(module.__all__, key=str.lower) if not ismodule(getattr(module, name))]
    if module is not main:
        names = [name for name in names if getattr(main, name, None) is not getattr(module, name)]
    linked = re.findall(rf"\[{re.escape(module.__name__)}\.(\w+)\]", markdown)
    names = dict.fromkeys([*linked, *names])  # those that the page introduces come first
    manual = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))
    used = set(re.findall(r"(?<=[\w)\]]\.)\w+|(?<=`)\w+(?=\()", manual))
    members = {name: _members(getattr(module, name), used) or "false" for name in names}
    return "\n\n".join(
        f"::: {module.__name__}.{name}\n    options: {{members: {members[name]}}}" for name in names
    )


def _members(thing, used):
    """List a class's members that are for users: those that the manual uses, or that are documented in full.

    The others are public only to the package's other modules. A protocol shows all of its own.
    """
    if not isclass(thing):
        return []
    return [
        name
        for name, member in getmembers_static(thing)
        if name[0] != "_"
        and hasattr(member, "__get__")  # a constant has no docstring of its own
        and (name in used or Protocol in thing.__bases__ or "---" in (member.__doc__ or ""))
    ]


def _typeset(latex):
    import matplotlib as mpl
    from matplotlib.font_manager import FontProperties
    from matplotlib.mathtext import math_to_image

    picture = io.BytesIO()
    with mpl.rc_context({"savefig.transparent": True}):
        font = FontProperties(size=14, math_fontfamily="cm")
        math_to_image(f"${' '.join(latex.split())}$", picture, font, format="svg")
    svg = " ".join(picture.getvalue().decode().partition("<svg")[2].split())
    svg = re.sub(r"<metadata>.*?</metadata>|<style.*?</style>", "", svg)
    return f'<div class="equation" role="img" aria-label="{html.escape(latex)}"><svg {svg}</div>'
