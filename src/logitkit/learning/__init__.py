"""From a table and the user's options to the rows and the recipe of a fit."""
