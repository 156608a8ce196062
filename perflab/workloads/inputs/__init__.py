"""The inputs that a model is fed: given, read from files or made up, and their sizes."""
