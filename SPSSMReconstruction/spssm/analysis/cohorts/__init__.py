"""Many fits at once: batches of studies, and the papers' experiments."""
