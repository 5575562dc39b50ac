"""Tables from files: reading them, encoding their columns, and the model that splits them."""
