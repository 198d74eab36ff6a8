"""Model loading, routing and inference, and the LLM client."""
