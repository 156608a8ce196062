"""`tune`: the fastest set-up that is still right."""
