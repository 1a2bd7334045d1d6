"""The saved feature recipe, and the encoder that follows it."""
