"""Leave a file in the folder that the planning system watches, so that it imports the ledger."""

import json
import os
import sys
from pathlib import Path

folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)

# FRESHLINE_CHANGE stays the same until the data changes again, so a rerun leaves no second file.
signal = folder / f"{os.environ['FRESHLINE_CHANGE']}.ready"
tables = json.loads(os.environ["FRESHLINE_CHANGED_TABLES"])
signal.write_text("".join(f"{table}\n" for table in tables), encoding="utf-8")
print(f"Wrote {signal}")
