"""Learn the training rows and the design from a table and the user's options."""
