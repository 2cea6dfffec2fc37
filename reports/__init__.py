"""What was seen: the results table, its store, findings and views. Loads without torch."""
