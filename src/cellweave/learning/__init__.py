"""Training the built-in network. Only this package needs PyTorch."""
