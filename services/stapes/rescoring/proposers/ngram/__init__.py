"""Proposes edits to which a site's n-gram model assigns a higher probability."""
