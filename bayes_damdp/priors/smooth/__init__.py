"""Conjugate priors for children of real inputs: linear models on a basis."""
