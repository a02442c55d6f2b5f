"""Fine-tuning: one loop for every network and every objective."""
