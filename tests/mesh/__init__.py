"""Tests of the mesh. This file limits the package-scoped `mesh` fixture to this directory."""
