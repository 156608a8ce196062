"""Traces: recording them on a schedule, reading and writing them, and summing them up."""
