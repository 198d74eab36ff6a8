"""Reports degraded or missing audio, and its recovery."""
