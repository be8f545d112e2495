"""Results, and the objects that their methods return."""
