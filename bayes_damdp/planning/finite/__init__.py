"""Planning on a graph, whose stages are played once."""
