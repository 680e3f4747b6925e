"""Priors that are a NumPyro model of the user's."""
