"""Worker processes: starting them, calling functions in them, and ending them. They know nothing of models."""
