"""Acoustic models, which transcribe audio and score alternative texts against it."""
