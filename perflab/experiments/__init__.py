"""Experiments on models: what to run, on which inputs, and what came of it."""
