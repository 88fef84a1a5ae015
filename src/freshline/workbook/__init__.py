"""Excel workbooks, changed by rewriting a few parts of the file and copying the rest.

This package knows nothing of runs or of the warehouse. `patch.refresh` is the way in:

1. `spool` sets each query's rows aside and counts them.
2. `survey` reads each sheet once, and `columns` decides what fills each column of a table.
3. `dependents` updates names, charts, formats and pivots, whose ranges `follow` moves.
4. `rows` merges the cells that stay with the new ones from `body`, as `package` writes the copy.
5. `verify` reads the copy back.

A sheet's *frame* is all its XML but the rows. Only that is parsed into a tree.
"""
