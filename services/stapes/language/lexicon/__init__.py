"""The built-in medical lexicon: valid words and their frequencies in clinical dictation."""
