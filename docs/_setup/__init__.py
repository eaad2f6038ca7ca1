"""The set-up code that the manual's pages show, and that tests/manual runs before their examples."""
