"""Fills a note template, verifies LLM statements, and renders the note."""
