"""Finding spots, such as foci or FISH signals, with a threshold that follows from the noise."""
