"""How far a fit bears its numbers out: error bars, what to withhold, and the shot that would help most."""
