"""What each release stored, and what every later one must answer when it opens that."""
