"""Users' code: finding it, naming it by its content, and calling it."""
