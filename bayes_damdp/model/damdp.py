from bayes_damdp.model.structure import DAMDP
from bayes_damdp.model.tables import Tables, checked_table

__all__ = ["DAMDP", "Tables", "checked_table"]
