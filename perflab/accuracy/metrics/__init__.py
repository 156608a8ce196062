"""Ways to measure how far outputs are from a reference: one module a metric."""
