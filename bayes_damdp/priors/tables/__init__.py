"""Priors on the entries of a table."""
