"""PyTorch for perflab. Importing this package doesn't import PyTorch."""
