"""One job for each of many items, on local cores or on an executor."""
