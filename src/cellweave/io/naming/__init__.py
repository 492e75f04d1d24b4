"""What the names of files say about the images that they make up."""
