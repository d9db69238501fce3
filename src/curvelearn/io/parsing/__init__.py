"""Text to numbers and times, for files and for the headers of tables alike."""
