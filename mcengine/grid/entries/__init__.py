"""Reading each entry of a grid on its own, into a canonical value or a clear message."""
