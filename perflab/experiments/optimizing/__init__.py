"""`passes` and `optimize`: choosing perflab's passes, running them, and checking the outcome."""
