"""Offline training: alignment, speaker adaptation, fine-tuning and n-gram estimation."""
