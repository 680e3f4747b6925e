from bayes_damdp.model.factored import FactoredMDP, flat_structure

__all__ = ["FactoredMDP", "flat_structure"]
