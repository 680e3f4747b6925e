"""Finding the posterior that a belief was made from, after compiled code has handled the belief.

Beliefs of one form share compiled code, which hands back the static parts of whichever called it first. So
what tells one origin from another is an array, the *mark*.
"""

from collections import deque
from typing import Self
from weakref import WeakSet

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model.labels import digest
from bayes_damdp.priors.numerics import Array


class Origin:
    """A ``source`` with its mark. All origins are equal, so that compiled code does not tell them apart."""

    def __init__(self, source: object, mark: np.ndarray) -> None:
        self.source, self.mark = source, mark
        self._handle = _Handle(self)

    @classmethod
    def of(cls, source: object, *content: object) -> Self:
        """Return the origin whose mark is a hash of ``content``, and so the same in every process."""
        return cls(source, np.frombuffer(bytes.fromhex(digest(*content))[:16], np.uint32))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Origin)

    def __hash__(self) -> int:
        return 0

    def __reduce__(self) -> tuple[type, tuple[object, np.ndarray]]:
        return Origin, (self.source, self.mark)

    def find(self, mark: Array) -> object:
        """Return the source with a mark: this one's, or that of another which still exists."""
        for origin in self, *(handle.origin for handle in list(_LIVING)):
            if np.array_equal(origin.mark, mark):
                return origin.source
        raise InputError("the first state of this belief is gone: keep what posterior.belief() returned")


class _Handle:
    """Stands for an origin in a set, where origins themselves would all be one."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        _LIVING.add(self)
        _RECENT.append(self)


_LIVING: WeakSet[_Handle] = WeakSet()
_RECENT: deque[_Handle] = deque(maxlen=8)
"""These outlive their first belief, as they must in ``belief = compiled(belief)``."""
