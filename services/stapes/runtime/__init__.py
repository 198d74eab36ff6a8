"""Process infrastructure: settings, executors, TLS, gRPC helpers, caches and telemetry."""
