"""Converting models from format to format, with each stage timed."""
