"""What `size` needs to know of models."""
