"""The unfinished volumes that our transforms and datasets hand each other, and the rules for doing so."""
