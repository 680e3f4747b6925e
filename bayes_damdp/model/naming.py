"""The two names of a class: its signature, which is its identity, and the short name that people read."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, count
from os.path import commonprefix

from bayes_damdp.errors import InputError
from bayes_damdp.model.labels import Label, text
from bayes_damdp.model.variables import Conditional

LONGEST_OWNER = 18
"""With the longest prefix, ``transition_``, this keeps a name under 30 characters."""
_DERIVED = re.compile(r"[PR]\([\d{s[]\S*[|x,)]|[PR]\(\d|(P|R|initial)@")
_NOT_A_WORD = re.compile(r"[\W_]+")


def own_key(prefix: str, member: Label) -> str:
    """Return the signature of a table that one member has to itself."""
    return f"{prefix}@{text(member).replace('%', '%25').replace('/', '%2F')}"


def class_name(owner: str, value: Label) -> str | None:
    """Return the checked name that the user gave to a member's class."""
    if value is None:
        return None
    name = text(value)
    if "/" in name or name.strip() in ("", ".", ".."):
        raise InputError(f"{owner}: {name!r} cannot name a class, which needs text without '/'")
    return name


def short_names(groups: Mapping[str, Sequence[Conditional]]) -> dict[str, str]:
    """Return a name for each class, given its members by signature. One that the user named keeps that.

    No name is another class's signature or a member's name, so that all three can be looked up together.
    """
    prefixes = {signature: _prefix(signature, members) for signature, members in groups.items()}
    alike = Counter((members[0].kind, bool(members[0].parents)) for members in groups.values())
    taken = {*groups, *(text(one.child.name) for members in groups.values() for one in members)}
    names, brief = {}, _without_common_words({text(one.member) for group in groups.values() for one in group})
    # Classes of one member choose first, since only one name suits them.
    for signature in sorted(groups, key=lambda signature: len(groups[signature]) > 1):
        if (prefix := prefixes[signature]) is None:
            names[signature] = signature
            continue
        first = groups[signature][0]
        members = [brief.get(written := text(one.member), written) for one in groups[signature]]
        if len(members) > 1 or (name := f"{prefix}_{_word(members[0])}") in taken:
            owners = _owners(members, alike[first.kind, bool(first.parents)] == 1)
            name = next(name for owner in owners if (name := f"{prefix}_{owner}") not in taken)
        taken.add(name)
        names[signature] = name
    return names


def _prefix(signature: str, members: Sequence[Conditional]) -> str | None:
    """Return what a class's name starts with, or None if the user named the class."""
    first = members[0]
    if signature == first.form or _DERIVED.match(signature):
        return "initial" if first.child.noun == "node" and not first.parents else first.kind
    if len(members) == 1 and signature.endswith(own := own_key("", first.member)):
        return _word(signature.removesuffix(own))
    return None


def _without_common_words(names: Collection[str]) -> dict[str, str]:
    """Return the names that are too long, without the words that all of those have."""
    long = {name: _NOT_A_WORD.split(name) for name in names if len(name) > LONGEST_OWNER}
    common = set.intersection(*map(set, long.values())) if len(long) > 1 else set()
    return {name: "_".join(one for one in words if one not in common) or name for name, words in long.items()}


def _owners(names: Sequence[str], alone: bool) -> Iterator[str]:
    """Return ways to say whose a table is, the best first."""
    ways = [_word(names[0])]
    if len(names) > 1:
        stem = commonprefix(names)  # noqa: RUF071 - names, not paths
        if any(name[len(stem) : len(stem) + 1].isalpha() for name in names):
            stem = re.sub(r"[^\W\d_]+$", "", stem)  # not the "b" that "barn" and "bay" share
        stem = _NOT_A_WORD.sub("_", stem).rstrip("_0123456789")
        both = "_".join(map(_word, names[:2]))
        ways = [both] if len(names) == 2 and len(both) <= LONGEST_OWNER else []
        ways += [_word(stem)] * (len(stem) > 2) + ["all"] * alone + [f"{_word(names[0], 4)}_etc"]
    return chain(ways, (f"{ways[0]}_{number}" for number in count(2)))


def _word(name: str, spare: int = 0) -> str:
    """Return a name as part of an identifier. Long names tend to differ at their ends, so both are kept."""
    word, half = _NOT_A_WORD.sub("_", name).strip("_") or "x", (LONGEST_OWNER - spare) // 2
    return word if len(word) <= 2 * half else f"{word[:half].rstrip('_')}_{word[1 - half :].lstrip('_')}"
