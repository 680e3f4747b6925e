"""Users' labels, made to fit a figure and still be told apart."""

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable
from os.path import commonprefix

from bayes_damdp.model.labels import Label, text

SHORTEST = 5


def literal(label: Label, longest: int = 48) -> str:
    """Return one label so that matplotlib shows it as typed, not as mathematics."""
    return fitted([label], longest)[0]


def fitted(labels: Iterable[Label], width: int, lines: int = 1) -> list[str]:
    """Return labels in about so many lines of ``width`` characters. Different labels stay different."""
    names, width = [" ".join(text(label).split()) for label in labels], max(width, SHORTEST)
    short = _shortened(list(dict.fromkeys(names)), width if lines == 1 else int(0.85 * lines * width))
    return [wrapped(short[name], width if lines > 1 else 10**6) for name in names]


def wrapped(sentence: str, width: int) -> str:
    """Return all of a text, in lines of ``width`` characters."""
    return textwrap.fill(sentence, max(width, SHORTEST)).replace("$", r"\$")


def _shortened(names: list[str], longest: int) -> dict[str, str]:
    """Cut out the middle of each long name; if that makes twins, cut out the words that they share."""
    twins = defaultdict[str, list[str]](list)
    for name in names:
        twins[_cut(name, longest)].append(name)
    short = {}
    for cut, alike in twins.items():
        shared = re.sub(rf"[^\W_]{{1,{longest // 3}}}$", "", commonprefix(alike))  # noqa: RUF071
        for name in alike:
            keeps = len(alike) == 1 or len(name) <= longest
            short[name] = cut if keeps else f"{name[: longest // 4]}…{_head(name[len(shared) :], longest)}"
    seen = Counter[str]()
    for name, cut in short.items():
        seen[cut] += 1
        short[name] = cut if seen[cut] == 1 else f"{cut} #{seen[cut]}"
    return short


def _cut(name: str, longest: int) -> str:
    return name if len(name) <= longest else f"{name[: longest // 2]}…{name[longest // 2 + 1 - longest :]}"


def _head(rest: str, longest: int) -> str:
    room = longest - longest // 4 - 1
    return rest if len(rest) <= room else f"{rest[: room - 1]}…"
