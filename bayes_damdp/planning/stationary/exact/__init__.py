"""Solvers that list the states: all of them, or those within reach of the start."""
