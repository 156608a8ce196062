"""`quantize` on prompts: a language model's layers in float, or with weights of 8 or 4 bits."""
