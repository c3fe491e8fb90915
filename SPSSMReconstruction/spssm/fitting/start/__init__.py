"""The search for where each bone lies, with no guess from the user."""
