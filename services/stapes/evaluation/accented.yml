# bewer config for non-English text. The default strips accents, so "ou" would match "où".
standardizers:
  default:
    bewer.preprocessing.normalization.nfc:
    bewer.preprocessing.normalization.normalize_apostrophe_variants:
    bewer.preprocessing.normalization.normalize_hyphen_variants:
    bewer.preprocessing.normalization.normalize_slash_variants:
tokenizers:
  default: &words
    bewer.preprocessing.tokenization.strip_punctuation_keep_symbols_pattern:
      split_on_escaped: "-/'"
  key_term: *words
normalizers:
  default:
    bewer.preprocessing.normalization.lowercase:
    bewer.preprocessing.normalization.transliterate_symbols:
