"""Metrics, traces and logs. None of them contains speech, text or keyterms."""
