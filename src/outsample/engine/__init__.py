"""Running models over samples: batching, precision and the cache."""
