"""`bisect`: which passes are to blame for a fault."""
