"""The notes service: extracts clinical entities and generates notes with citations."""
