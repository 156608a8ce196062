"""Timing rivals against each other, and judging the outcome."""
