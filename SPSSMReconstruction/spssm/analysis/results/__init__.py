"""A reconstruction as files: surfaces, overlays, report.json and report.html."""
