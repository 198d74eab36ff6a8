"""The composition root: the pipeline, the service roles and the embedded runtime."""
