"""Fitting the rule, and its bands, values and tests. Nothing here knows of treatments."""
