"""The steps that commands share: inputs, methods, pairing, scoring and building a result."""
