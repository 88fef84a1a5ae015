"""Excel workbooks, changed by rewriting a few parts of the file and copying the rest.

`patch.refresh` is the way in. This package knows nothing of runs or of the warehouse.
"""
