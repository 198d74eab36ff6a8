"""Proposes lexicon terms and keyterms for phonetically similar words."""
