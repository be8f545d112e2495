"""The parts of a rule file. Each reader raises ``ValueError`` for what it cannot trust."""
