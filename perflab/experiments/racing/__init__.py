"""`run`, and what all races of models share."""
