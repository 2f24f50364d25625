"""The pages of the manual that are made from the code: `python -m tools.reference [FOLDER]` writes them."""
