"""What a referee gets: `check.py`, a checker that stands alone, and the folder around it."""
