"""The graph front end: a DAG of nodes that is played once."""
