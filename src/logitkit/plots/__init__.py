"""Pictures of models. Each function draws on Matplotlib axes, or on new ones, and returns them."""

from logitkit.plots.textbook import plot_boundary, plot_loss, plot_sigmoid

__all__ = ["plot_boundary", "plot_loss", "plot_sigmoid"]
