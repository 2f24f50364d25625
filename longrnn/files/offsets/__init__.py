"""The offsets of spans as annotation tools count them, turned into positions in the text."""
