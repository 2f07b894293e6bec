"""What can be concluded from a fit: which terms are estimable, their errors, and the fit's size."""
