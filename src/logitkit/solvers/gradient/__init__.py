"""The textbook methods: gradient descent, on all rows or stochastic."""
