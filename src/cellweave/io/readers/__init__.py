"""One module per image format. Each turns a path into a `Source`; `formats` chooses among them."""
