"""Detects clinical mentions and annotates them from their context."""
