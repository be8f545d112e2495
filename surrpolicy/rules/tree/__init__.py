"""The best decision tree of a given depth, found by exhaustive search."""
