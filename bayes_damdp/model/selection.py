"""Part of a model vector: all of its rewards, and some rows of its transition tables."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayes_damdp.model.labels import counted
from bayes_damdp.model.layout import Layout
from bayes_damdp.model.table_class import Axis


class Selection(NamedTuple):
    """The ``layout`` of the shorter vector, and the ``entries`` of the whole one that it holds."""

    layout: Layout
    entries: np.ndarray | slice = slice(None)

    @classmethod
    def of(cls, layout: Layout, rows: Mapping[str, np.ndarray]) -> "Selection":
        """Keep only some rows of some transition classes, by signature. Each table becomes a matrix."""
        tables, entries = dict(layout.classes), []
        for signature, table in layout.classes.items():
            own = layout.cells([signature])
            if (kept := rows.get(signature)) is not None:
                own = own.reshape(-1, table.outcomes)[kept]
                tables[signature] = replace(
                    table,
                    axes=(Axis("row", counted(len(kept))), table.axes[-1]),
                    possible=np.ravel(table.possible)[kept],
                    fixed=None if table.fixed is None else np.ravel(table.fixed)[kept],
                )
            entries.append(own)
        return cls(Layout(tables.values()), np.concatenate(entries, axis=None))

    def within(self, vectors: np.ndarray) -> np.ndarray:
        """Return the selected entries along the last axis, unless that has no others."""
        return vectors if vectors.shape[-1] == self.layout.size else vectors[..., self.entries]
