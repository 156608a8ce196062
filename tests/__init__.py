"""A regular package, or the `tests` that IPython 7 puts on sys.path would hide it."""
