"""The sections of the reports: each turns a diagnostic's numbers into a sentence, a figure and a table."""
