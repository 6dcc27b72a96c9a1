"""A report for the terminal, a spreadsheet and a browser."""
