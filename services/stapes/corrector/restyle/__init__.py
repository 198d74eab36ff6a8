"""Restyles formatted text with an LLM, and validates the result against the original."""
