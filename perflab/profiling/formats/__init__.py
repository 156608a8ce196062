"""Other profilers' files: one module a format."""
