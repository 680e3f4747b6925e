"""Users' labels, made to fit a figure and still be told apart."""

import re
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable

from bayes_damdp.model.labels import Label, text

SHORTEST = 5
_WORD, _GAP = re.compile(r"([^\W_]+)"), re.compile(r"[ _]*…(?:[\W_]*…)*[ _]*")


def literal(label: Label, longest: int = 48) -> str:
    """Return one label so that matplotlib shows it as typed, not as mathematics."""
    return fitted([label], longest)[0]


def fitted(labels: Iterable[Label], width: int, lines: int = 1) -> list[str]:
    """Return labels for matplotlib, in about so many lines of ``width`` characters."""
    if lines == 1:
        return [wrapped(name, sys.maxsize) for name in shortened(labels, width)]
    return [wrapped(name, width) for name in shortened(labels, int(0.85 * lines * width))]


def wrapped(sentence: str, width: int) -> str:
    """Return all of a text for matplotlib, in lines of ``width`` characters."""
    return textwrap.fill(sentence, max(width, SHORTEST)).replace("$", r"\$")


def shortened(labels: Iterable[Label], longest: int) -> list[str]:
    """Return labels of about ``longest`` characters at most. Different labels stay different."""
    names = [" ".join(text(label).split()) for label in labels]
    distinct = sorted(dict.fromkeys(names), key=len)
    uses = Counter(word for name in distinct for word in set(_WORD.findall(name)))
    short, seen = {}, Counter[str]()
    for name in distinct:
        seen[cut := _cut(name, uses, max(longest, SHORTEST))] += 1
        short[name] = cut if seen[cut] == 1 else f"{cut} #{seen[cut]}"
    return [short[name] for name in names]


def _cut(name: str, uses: Counter[str], longest: int) -> str:
    """Leave out the words that most labels have, which tell least, from the right; and then letters."""
    parts = _WORD.split(name)  # words are at the odd places
    for at in sorted(range(1, len(parts), 2), key=lambda at: (-uses[parts[at]], -at))[:-1]:
        if len(name) <= longest:
            break
        parts[at] = "…"
        name = _GAP.sub("…", "".join(parts))
    return name if len(name) <= longest else f"{name[: longest // 2]}…{name[longest // 2 + 1 - longest :]}"
