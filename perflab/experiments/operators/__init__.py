"""`ops`: which operators cost most."""
