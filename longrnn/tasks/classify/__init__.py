"""One class, several labels or a number for each document. Its target sits on its last position."""
