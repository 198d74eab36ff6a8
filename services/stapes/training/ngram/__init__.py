"""Estimates and tunes an n-gram model from a site's notes."""
