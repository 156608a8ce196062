"""Models as files: finding, fetching, identifying and writing them."""
