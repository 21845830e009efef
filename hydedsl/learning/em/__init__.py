"""Expectation and maximisation: what the blank and hidden cells may have been, and the numbers that suit that."""
