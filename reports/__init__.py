"""A finished run in; HTML and terminal tables out."""
