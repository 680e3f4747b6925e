"""The factored front end: one stage of variables that is repeated (Xu and Tewari, section 2.2)."""

from bayes_damdp.model.factored.structure import flat_structure  # noqa: F401
