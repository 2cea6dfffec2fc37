"""What is right: dtypes, promotion, layouts and accuracy, as pure functions."""
