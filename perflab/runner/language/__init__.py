"""Language models, raced on prompts and judged on the reference's own tokens."""
