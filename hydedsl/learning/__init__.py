"""Networks from data: their numbers, and their arcs."""
