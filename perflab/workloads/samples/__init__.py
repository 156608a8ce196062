"""The user's real inputs: where they come from, how they are fitted to a model, and the set that they make."""
