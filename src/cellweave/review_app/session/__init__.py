"""The state of a result under review, with no HTTP."""
