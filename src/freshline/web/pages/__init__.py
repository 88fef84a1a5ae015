"""One module for each part of the site. Each has a `router`."""
