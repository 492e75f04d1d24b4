"""One module per image format. Each turns a path into a `Source`; `io.formats` chooses among them."""
