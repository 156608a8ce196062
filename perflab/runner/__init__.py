"""Variants of a model, raced on a workload and judged."""
