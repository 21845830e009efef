"""The engine for problems that have no exact solution within reach: it tries every choice on the same draws."""
