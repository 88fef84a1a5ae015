"""Runs drive tables and actions, and write the run log. `project.Project` is the way in."""
