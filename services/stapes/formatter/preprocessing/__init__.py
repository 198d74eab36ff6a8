"""Tokenization, and removal of disfluencies and stutters."""
