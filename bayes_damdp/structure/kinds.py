"""What the layers above need in order to serve graphs and factored MDPs alike."""

from collections.abc import Mapping
from typing import Any

from bayes_damdp.structure.damdp import DAMDP
from bayes_damdp.structure.factored import FactoredStructure
from bayes_damdp.structure.factored_mdp import FactoredMDP
from bayes_damdp.structure.structure import Structure

type AnyStructure = Structure | FactoredStructure


def structure_from_json(stored: Mapping[str, Any]) -> Any:
    """Undo the ``to_json`` of either kind of structure."""
    return (Structure if "nodes" in stored else FactoredStructure).from_json(stored)


def model_from_vector(structure: Any, vector: Any, distributions: Mapping[str, Any] | None = None) -> Any:
    """Return the `DAMDP` or the `FactoredMDP` whose vector this is."""
    kind = FactoredMDP if isinstance(structure, FactoredStructure) else DAMDP
    return kind.from_vector(structure, vector, distributions)
