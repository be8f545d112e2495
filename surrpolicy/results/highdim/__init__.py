"""Results of `highdim_policy`."""
