"""Models as files: finding and fetching them, their variants, and the cache of what is derived from them."""
