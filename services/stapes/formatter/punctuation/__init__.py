"""Spoken-punctuation classification and capitalization."""
