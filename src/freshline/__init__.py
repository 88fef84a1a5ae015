"""Loads warehouse tables, proves the data is right, and only then refreshes the dashboards."""
