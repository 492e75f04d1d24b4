"""Workers, memory, and resuming a run over many images."""
