"""Rules with as many terms as rows or more, and their value on held-out rows."""
