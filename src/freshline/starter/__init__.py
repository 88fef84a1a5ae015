"""New projects: the demo, and one written from a source's catalogue."""
