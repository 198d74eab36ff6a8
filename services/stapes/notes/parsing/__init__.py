"""Parses a source into tokenized sentences, and loads the rule tables that match them."""
