"""What the layers above need in order to serve graphs and factored MDPs alike."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from bayes_damdp.model.damdp import DAMDP
from bayes_damdp.model.factored import FactoredStructure
from bayes_damdp.model.factored_mdp import FactoredMDP
from bayes_damdp.model.structure import Structure

type AnyStructure = Structure | FactoredStructure


@lru_cache(maxsize=4)  # every posterior in a result repeats its structure
def structure_from_text(text: str) -> Any:
    """Return the structure of either kind whose ``to_json`` this is the JSON of."""
    stored = json.loads(text)
    return (Structure if "nodes" in stored else FactoredStructure).from_json(stored)


def model_from_vector(structure: Any, vector: Any, distributions: Mapping[str, Any] | None = None) -> Any:
    """Return the `DAMDP` or the `FactoredMDP` whose vector this is."""
    kind = FactoredMDP if isinstance(structure, FactoredStructure) else DAMDP
    return kind.from_vector(structure, vector, distributions)
