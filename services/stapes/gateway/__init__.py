"""The gateway service: the public API, speech segmentation and audio-health monitoring."""
