"""Keeping secrets in .env."""

import io
import os
import re
from pathlib import Path

from freshline.config.variables import read_dotenv
from freshline.folders import close_to_others, draft_of, keep_out_of_git, replace_file


def variable_name(*words: str) -> str:
    return re.sub(r"^(?=\d)|[^A-Z0-9]", "_", "_".join(words).upper())


class Dotenv:
    def __init__(self, folder: Path) -> None:
        self._path = folder / ".env"
        self.added: dict[str, str] = {}

    def reference(self, owner: str, secret: str) -> str:
        """`${NAME}` for a secret, under a name that has no other value."""
        stored = read_dotenv(self._path)
        taken = {**stored, **os.environ, **self.added}
        stem = variable_name(owner, "password")
        names = (stem, *(f"{stem}_{n}" for n in range(2, len(taken) + 3)))
        name = next(name for name in names if taken.get(name, secret) == secret)
        if name not in stored:
            self.added[name] = secret
        return f"${{{name}}}"

    def save(self) -> None:
        if not self.added:
            return
        self._path.touch(0o600)
        close_to_others(self._path)
        is_mid_line = self._path.read_bytes()[-1:] not in (b"", b"\n")
        # Not by dotenv's set_key, whose new file would have the folder's access list on Windows.
        with self._path.open("a", encoding="utf-8") as file:
            file.write("\n" * is_mid_line)
            for name, secret in self.added.items():
                escaped = re.sub(r"['\\]", r"\\\g<0>", secret)
                file.write(f"{name}='{escaped}'\n")
        keep_out_of_git(self._path)
        self._drop_older_values()

    def _drop_older_values(self) -> None:
        from dotenv.parser import parse_stream

        lines = list(parse_stream(io.StringIO(self._path.read_text(encoding="utf-8-sig"))))
        last = {line.key: line for line in lines}
        kept = [line for line in lines if line.key not in self.added or line is last[line.key]]
        if kept != lines:
            path = self._path.resolve()
            with draft_of(path, "".join(line.original.string for line in kept).encode()) as draft:
                replace_file(path, draft)
