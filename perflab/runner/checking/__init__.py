"""The output check: the inputs that it runs on, the reference that they give, and what is said of it."""
