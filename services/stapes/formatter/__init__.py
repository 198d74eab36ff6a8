"""Inverse text normalization: converts spoken words to written text."""
