"""Our own formats, and saving them without losing anything."""
