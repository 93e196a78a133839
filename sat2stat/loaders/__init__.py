"""Networks and data, from the objects and files that people have."""
