"""The output check: the inputs that it runs on, the reference that they give, and the verdict on a variant."""
