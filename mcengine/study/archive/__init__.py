"""What a folder holds beside its rows, and how it keeps up with new releases and edited code."""
