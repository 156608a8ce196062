"""Tuning code that calls models: each model on its real inputs, and then the whole with the winners swapped in."""
