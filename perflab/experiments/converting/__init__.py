"""`convert`: a conversion that is timed and checked."""
