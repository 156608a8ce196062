"""What every other package shares: results, errors, units and the machine."""
