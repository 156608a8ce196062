"""What every other package shares: results, errors, units and the machine."""

# What `perflab/__init__.py` gives it of the packages above. This is here so that `import perflab` stays instant.
providers: dict[str, object] = {}
