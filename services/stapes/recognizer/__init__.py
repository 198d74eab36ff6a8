"""The recognizer service: converts utterances to timed words."""
