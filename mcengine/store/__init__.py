"""The results folder and its Parquet parts."""
