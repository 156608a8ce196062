"""`sweep`: a grid of races, here or on other machines."""
