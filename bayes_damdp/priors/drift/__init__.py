"""Priors that forget."""
