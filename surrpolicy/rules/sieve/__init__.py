"""The paper's rule: a surrogate loss minimised over a sieve."""
