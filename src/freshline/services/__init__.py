"""Clients of outside services, one folder each."""
