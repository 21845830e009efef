"""The search for the arcs that a table supports."""
