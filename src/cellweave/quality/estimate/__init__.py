"""Our `quality`: an estimate of accuracy from the image alone."""
