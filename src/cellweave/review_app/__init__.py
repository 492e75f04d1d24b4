"""The review app: HTTP and static files."""
