"""The pages and the JSON API of `freshline serve`."""
