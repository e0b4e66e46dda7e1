"""A site that holds its own wheels, in a folder or a bucket."""
