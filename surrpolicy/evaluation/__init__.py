"""What any rule is worth. Nothing here knows how a rule was learned."""
