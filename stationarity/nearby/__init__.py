"""The search for a stationary point near a given one. Nothing here has to be right."""
