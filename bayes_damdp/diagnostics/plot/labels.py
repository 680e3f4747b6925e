"""Users' labels, made to fit a figure and still be told apart."""

import re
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
    """Return labels in about so many lines of ``width`` characters. Different labels stay different."""
    names, width = [" ".join(text(label).split()) for label in labels], max(width, SHORTEST)
    short = _shortened(list(dict.fromkeys(names)), width if lines == 1 else int(0.85 * lines * width))
    return [wrapped(short[name], width if lines > 1 else 10**6) for name in names]


def wrapped(sentence: str, width: int) -> str:
    """Return all of a text, in lines of ``width`` characters."""
    return textwrap.fill(sentence, max(width, SHORTEST)).replace("$", r"\$")


def _shortened(names: list[str], longest: int) -> dict[str, str]:
    """Shorten the long names. Any that then look alike are numbered."""
    uses = Counter(word for name in names for word in set(_WORD.findall(name)))
    short, seen = {}, Counter[str]()
    for name in sorted(names, key=len):
        seen[cut := _cut(name, uses, longest)] += 1
        short[name] = cut if seen[cut] == 1 else f"{cut} #{seen[cut]}"
    return short


def _cut(name: str, uses: Counter[str], longest: int) -> str:
    """Leave out the words that most labels have, which tell least, from the right; and then letters."""
    parts = _WORD.split(name)  # words are at the odd places
    for at in sorted(range(1, len(parts), 2), key=lambda at: (-uses[parts[at]], -at))[:-1]:
        if len(name) <= longest:
            break
        parts[at] = "…"
        name = _GAP.sub("…", "".join(parts))
    return name if len(name) <= longest else f"{name[: longest // 2]}…{name[longest // 2 + 1 - longest :]}"
