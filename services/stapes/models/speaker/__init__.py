"""The speaker encoder, which maps audio clips to embeddings."""
