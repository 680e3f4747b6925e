"""Users' labels, made to fit a figure and still be told apart."""

import re
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable
from itertools import zip_longest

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
    names = shortened(labels, int(0.85 * lines * width))
    return [wrapped(name.replace("…", "… "), width) for name in names]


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


def joined(rows: Iterable[Iterable[Label]], longest: int) -> list[str]:
    """Return each row's labels as one. They are shortened column by column, so that none is lost whole."""
    written = [list(map(text, row)) for row in rows]
    columns = list(zip_longest(*written, fillvalue=""))
    widths = [max(map(len, column)) for column in columns]
    fits = (cap for cap in range(longest, 0, -1) if sum(min(one, cap) + 2 for one in widths) <= longest + 2)
    cap = next(fits, SHORTEST)
    short = [shortened(column, cap) for column in columns]
    return [", ".join(filter(None, (column[at] for column in short))) for at in range(len(written))]


def _cut(name: str, uses: Counter[str], longest: int) -> str:
    """Leave out the words that most labels have, which tell least, from the right; and then letters."""
    if len(name) <= longest:
        return name
    parts = _WORD.split(name)  # words are at the odd places
    for at in sorted(range(1, len(parts), 2), key=lambda at: (-uses[parts[at]], -at))[:-1]:
        if len(name) + name.count("…") <= longest:  # an ellipsis is as wide as two letters
            break
        parts[at] = "…"
        name = _GAP.sub("…", "".join(parts))
    return name if len(name) <= longest else f"{name[: longest // 2]}…{name[longest // 2 + 1 - longest :]}"
