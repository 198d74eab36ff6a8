"""Rendering of tagged entities as text, with spacing and replacements."""
