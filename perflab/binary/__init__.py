"""Where the bytes of libraries, archives, wheels and folders go. Every byte has exactly one label."""
