"""What is made of a fit: measurements, errors, reports and experiments."""
