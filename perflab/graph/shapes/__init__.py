"""What is true of each value at every size of the dynamic dimensions, empty ones included."""
