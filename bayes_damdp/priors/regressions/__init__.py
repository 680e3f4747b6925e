"""Priors that predict a table from features of its entries."""
