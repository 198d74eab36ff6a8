"""The corrector service: corrects finals with a second-pass acoustic model and an LLM."""
