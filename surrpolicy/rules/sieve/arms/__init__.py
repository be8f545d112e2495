"""The sieve for three or more actions: one function for each, and the largest wins."""
