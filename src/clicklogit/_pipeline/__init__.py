"""From click logs to a model that serves them."""
