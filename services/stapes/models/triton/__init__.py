"""Models on Triton: the messages, the client, the Python backend and the launcher."""
