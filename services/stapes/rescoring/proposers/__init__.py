"""Proposers of edits: the vocabulary, an n-gram model and voice commands."""
