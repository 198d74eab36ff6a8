"""Decodes, mixes and resamples audio in any supported format."""
