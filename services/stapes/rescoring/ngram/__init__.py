"""A site's n-gram language model and its file format."""
