"""What a model is run on: given or generated inputs, samples, and the work of a timed turn."""
