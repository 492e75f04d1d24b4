"""Correcting labels by hand: edits, their effect, suggested fixes and the audit."""
