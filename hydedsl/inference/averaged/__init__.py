"""Questions with a posterior, answered within each of its draws and averaged."""
