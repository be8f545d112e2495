"""The front doors. Each turns its inputs into two payoffs per row."""
