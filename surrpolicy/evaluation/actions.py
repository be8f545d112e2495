"""Actions on the rows of a block."""

from surrpolicy.core.rows import Array


def acts(g: Array) -> Array:
    """Where ``g >= 0``. An exact tie counts as acting, however it was rounded."""
    return g >= -1e-12
