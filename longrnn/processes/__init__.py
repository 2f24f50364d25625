"""The processes of a run, on one host or several."""
