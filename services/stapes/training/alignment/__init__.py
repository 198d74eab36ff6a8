"""Aligns written text with recordings, to build training clips."""
