"""Runs Windows Python under Wine, which is first built in a folder. Nothing is installed.

    python -m tests.wine FOLDER -m pytest tests/actions
    python -m tests.wine FOLDER -m freshline demo

Wine comes from Debian, as does box64, which runs it on Arm. Python comes from conda-forge, by
micromamba, and the libraries are the Windows wheels of the versions in constraints.txt.
"""

import contextlib
import os
import platform
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

from packaging.requirements import Requirement

from tests.other_servers import link_to_own_libraries, output, unpack
from tests.remote.servers import OpenSsh, Samba
from tests.servers import MariaDbServer, MissingProgram, PostgresServer

CHECKOUT = Path(__file__).resolve().parents[1]
PYTHON = "3.12"
IS_EMULATED = platform.machine() != "x86_64"
WINDOWS = {"sys_platform": "win32", "python_full_version": f"{PYTHON}.0"}
WITHOUT_A_WHEEL = ("pyftpdlib==",)

SILENT = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class Wine:
    def __init__(self, folder):
        self.folder = folder
        self.root = folder / "wine"
        self.programs = self.root / "usr/lib/wine"
        self.libraries = self.root / "usr/lib/x86_64-linux-gnu"
        self.drive = folder / "prefix/drive_c"
        self.emulator = [folder / "box64/usr/bin/box64"] if IS_EMULATED else []

    def environment(self):
        # Rust's libraries crash under Wine when they collect a backtrace, and the tests'
        # variables name programs for Linux.
        unwanted = ("RUST_BACKTRACE", "PYTHON", "VIRTUAL_ENV", "FRESHLINE_TEST_")
        return {name: v for name, v in os.environ.items() if not name.startswith(unwanted)} | {
            "WINEPREFIX": str(self.drive.parent),
            "WINELOADER": str(self.programs / "wine64"),
            "WINESERVER": str(self.programs / "wineserver"),
            "WINEDEBUG": "-all",
            # Wine would offer to download .NET and a browser, add to menus, and debug a crash.
            "WINEDLLOVERRIDES": "mscoree,mshtml=;winemenubuilder.exe,winedbg.exe=",
            "BOX64_LD_LIBRARY_PATH": f"{self.libraries}:{self.libraries}/wine/x86_64-unix",
            "BOX64_LOG": "0",
            "BOX64_NOBANNER": "1",
            "LANG": "C.UTF-8",
            "PYTHONPATH": f"Z:{CHECKOUT / 'src'}",
        }

    def call(self, *words, variables=(), **options):
        command = [*self.emulator, self.programs / "wine64", *words]
        return subprocess.run(command, env=self.environment() | dict(variables), **options)

    def build(self):
        """Each step is repeated only if it did not finish, or if what it is made from changed."""
        pins = "".join((CHECKOUT / f).read_text() for f in ("constraints.txt", "pyproject.toml"))
        steps = {self.unpack_wine: "", self.install_python: PYTHON, self.install_libraries: pins}
        for step, made_from in steps.items():
            done = self.folder / f".{step.__name__}"
            if not done.exists() or done.read_text() != made_from:
                step()
                done.write_text(made_from)

    def unpack_wine(self):
        amd64 = ["-oAPT::Architecture=amd64", "-oAPT::Architectures=amd64"]
        unpack("trixie", ["wine64", "wine"], self.root, amd64)
        # The path of Wine's data is compiled in, and can give way only to one of the same length.
        data = Path("/var/tmp", secrets.token_hex(3))
        data.symlink_to(self.root / "usr/share/wine")
        server = (self.programs / "wineserver64").read_bytes()
        # This takes the place of a script that names the installed server.
        (self.programs / "wineserver").write_bytes(server.replace(b"/usr/share/wine", bytes(data)))
        if IS_EMULATED:
            unpack("sid", ["box64"], self.folder / "box64")
            link_to_own_libraries(self.folder / "box64", ["usr/bin/box64"])
        else:
            link_to_own_libraries(self.root, ["usr/lib/wine/wine64", "usr/lib/wine/wineserver"])
        zlib = self.root / "usr/x86_64-w64-mingw32/lib/zlib1.dll"
        for folder in (self.libraries / "wine/x86_64-windows", self.drive / "windows/system32"):
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(zlib, folder)
        self.call("wineboot", "-i", check=True, **SILENT)

    def install_python(self):
        print(f"Installing Python {PYTHON} for Windows from conda-forge", flush=True)
        home = self.drive / "python"
        shutil.rmtree(home, ignore_errors=True)
        create = ["micromamba", "create", "-qy", "--platform=win-64", "--override-channels"]
        output(*create, "-c", "conda-forge", "-p", home, f"python={PYTHON}")
        # micromamba puts pip there, and to Windows it is the same folder as Lib.
        shutil.rmtree(home / "lib", ignore_errors=True)
        # Only an activated conda environment would find them where they are.
        for library in home.glob("Library/bin/*.dll"):
            shutil.copy(library, home / "DLLs")
        venv = ("-m", "venv", "--without-pip", r"C:\venv")
        self.call(r"C:\python\python.exe", *venv, check=True, **SILENT)

    def install_libraries(self):
        print("Installing the libraries' wheels for Windows", flush=True)
        target = self.drive / "venv/Lib/site-packages"
        shutil.rmtree(target, ignore_errors=True)
        # pip would judge the markers by this system.
        lines = (CHECKOUT / "constraints.txt").read_text().splitlines()
        pins = [Requirement(line) for line in lines if line[:1].isalpha()]
        wanted = [
            f"{p.name}{p.specifier}" for p in pins if not p.marker or p.marker.evaluate(WINDOWS)
        ]
        pip, built = [sys.executable, "-m", "pip"], self.folder / "wheels"
        sources = [pin for pin in wanted if pin.startswith(WITHOUT_A_WHEEL)]
        output(*pip, "wheel", "-q", "--no-deps", "--wheel-dir", built, *sources)
        install = ["install", "-q", "--no-deps", "--no-compile", "--find-links", built]
        wheels = ["--only-binary=:all:", "--platform=win_amd64", f"--python-version={PYTHON}"]
        wheels.append("--ignore-requires-python")
        output(*pip, *install, *wheels, "--target", target, *wanted, "pip", CHECKOUT)
        # Only its metadata is needed, since the checkout itself is run.
        shutil.rmtree(target / "freshline")


@contextlib.contextmanager
def lent_servers():
    """This system's own servers, which the tests under Wine reach on loopback."""
    with contextlib.ExitStack() as stack:
        places = {}
        for kind in (PostgresServer, MariaDbServer, OpenSsh, Samba):
            with contextlib.suppress(MissingProgram):
                server = kind()
                stack.callback(server.remove)
                place = f"{server.port} Z:{server.folder}"
                places[f"FRESHLINE_TEST_LENT_{kind.__name__.upper()}"] = place
        yield places


def main(folder, *arguments):
    wine = Wine(Path(folder).resolve())
    wine.build()
    with lent_servers() if "pytest" in arguments else contextlib.nullcontext({}) as places:
        return wine.call(r"C:\venv\Scripts\python.exe", *arguments, variables=places).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
