"""Decision networks: the best policy, and what information is worth."""
