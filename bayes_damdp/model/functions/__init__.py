"""Children as functions of their inputs, and the tables that those give. Only this folder needs JAX."""
