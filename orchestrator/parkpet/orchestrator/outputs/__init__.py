"""A reading as text, pictures and files."""
