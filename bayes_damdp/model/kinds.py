"""A stored structure of either kind."""

import json
from functools import lru_cache

from bayes_damdp.model.factored.structure import FactoredStructure
from bayes_damdp.model.graph.structure import Structure


@lru_cache(maxsize=4)  # every posterior in a result repeats its structure
def from_text(text: str) -> Structure | FactoredStructure:
    """Return the structure whose ``to_json`` this is the JSON of."""
    stored = json.loads(text)
    return (Structure if "nodes" in stored else FactoredStructure).from_json(stored)
