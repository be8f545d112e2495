"""Limits in money, by arm and by group, met by shadow prices on estimated effects."""
