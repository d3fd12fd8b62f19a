"""What uncertainty is for: choosing the next rows to measure, and experiments that test that."""
