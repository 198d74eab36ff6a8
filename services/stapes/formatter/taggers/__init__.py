"""Taggers for numbers, dates, times, quantities and terms."""
