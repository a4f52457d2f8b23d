"""Label tables in CSV and .xlsx files."""
