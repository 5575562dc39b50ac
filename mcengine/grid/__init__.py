"""From a grid's text to its experiments and cells."""
