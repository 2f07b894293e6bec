"""Choose the training rows and learn the design spec, from a table and the user's options."""
