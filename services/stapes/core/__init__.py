"""Frozen dataclasses that the stages exchange. This package does no I/O."""
