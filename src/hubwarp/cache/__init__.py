"""Features lie on the host, and a cache holds the most read rows on the model's device."""
