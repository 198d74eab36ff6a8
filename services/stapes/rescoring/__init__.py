"""Scores proposed edits against the audio, and applies those that pass the safety rules."""
