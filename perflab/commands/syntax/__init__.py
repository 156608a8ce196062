"""How commands are defined, read from a line, written back to one, and explained."""
