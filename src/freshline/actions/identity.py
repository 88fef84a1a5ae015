"""The operating-system user that a command runs as."""

import getpass
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from freshline.errors import FreshlineError
from freshline.processes import inherited

# The rest of the environment may hold secrets that are not the other user's to read.
_PASSED_ON = ("PATH", "LANG", "LANGUAGE", "TZ")


def os_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError, ImportError):
        return ""


@dataclass(frozen=True)
class Identity:
    name: str
    environment: Mapping[str, str]
    switch: dict[str, Any] = field(default_factory=dict)
    """The arguments with which `subprocess.Popen` becomes this user."""

    @classmethod
    def of(cls, run_as: str | None) -> Self:
        """Raises `FreshlineError` if this process cannot become that user."""
        if not run_as:
            return cls(os_user() or "of this process", inherited())
        if sys.platform == "win32":
            if is_same_account(run_as, os_user(), os.environ.get("USERDOMAIN", "")):
                return cls(run_as, inherited())
            raise _refusal(run_as, "Windows starts a program as another user only from a task")
        import pwd

        try:
            user = pwd.getpwnam(run_as)
        except (KeyError, ValueError):
            raise FreshlineError(
                f"The job has run_as: {run_as}, and this machine has no such user."
            ) from None
        if user.pw_uid == os.geteuid():
            return cls(run_as, inherited())
        if os.geteuid() != 0:
            raise _refusal(run_as, "only root can start a program as another user")
        kept = {k: v for k, v in os.environ.items() if k in _PASSED_ON or k.startswith("LC_")}
        own = {"HOME": user.pw_dir, "USER": run_as, "LOGNAME": run_as}
        groups = os.getgrouplist(run_as, user.pw_gid)
        switch = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": groups}
        return cls(run_as, kept | own, switch)


def is_same_account(wanted: str, user: str, domain: str) -> bool:
    """Whether a Windows account, as `name`, `DOMAIN\\name` or `name@domain`, is this user."""
    prefix, _, name = wanted.casefold().rpartition("\\")
    return name.partition("@")[0] == user.casefold() and prefix in ("", ".", domain.casefold())


def _refusal(run_as: str, why: str) -> FreshlineError:
    return FreshlineError(
        f"The job has run_as: {run_as}, but freshline is running as {os_user()}, and {why}. "
        "The command was not started.",
        remedy=f"Start a worker as {run_as} and send the job there with `worker`, "
        "or make a task for that user with: freshline export JOB",
    )
