"""Voice commands: the standard set, phrase matching, and effects on the text."""
