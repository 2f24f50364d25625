"""Programs for those who change longrnn. They are not installed."""
