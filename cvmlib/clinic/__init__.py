"""A user's own films, tables and landmark files."""
