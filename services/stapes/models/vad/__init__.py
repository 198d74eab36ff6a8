"""The voice activity detection model."""
