"""Speaker diarization: clusters the speaker embeddings of short phrases."""
