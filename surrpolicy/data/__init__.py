"""Reading and checking the user's frame, and its rows as arrays."""
