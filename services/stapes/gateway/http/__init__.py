"""The HTTP transport: WebSocket, REST, the OpenAI-compatible route and the console's files."""
