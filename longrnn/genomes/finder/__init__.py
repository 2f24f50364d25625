"""Finding whole protein-coding genes, by a CRF over each strand whose every path is valid."""
