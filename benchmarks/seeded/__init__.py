"""Real models with faults planted in them, and real data to tell whether a fault changes the answer."""
