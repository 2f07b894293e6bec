"""The design spec, which stores a model's terms as data, and the code that applies it to rows."""
