"""Profile resolution for requests, and term learning from corrections."""
