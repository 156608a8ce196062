"""Paddle for perflab. Importing this package doesn't import Paddle."""
