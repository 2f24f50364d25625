"""CoNLL-U: as raw text with its tokens and sentences, or as words with the tags of one column."""
