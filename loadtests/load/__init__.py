"""Runs a load test with live streams and batch jobs. See `python -m loadtests.load --help`."""
