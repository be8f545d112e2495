"""`highdim_policy` and its model."""
