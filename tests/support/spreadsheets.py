"""Other programs that write workbooks. `scripts/install-servers.sh` provides them."""

import json
import subprocess

from tests.support.programs import require_node_package, require_program


class LibreOffice:
    def __init__(self, folder):
        self._program, self._folder = require_program("soffice"), folder

    def convert(self, *paths, to="xlsx"):
        """Open each file, and save it in a folder beside the first. One start serves them all."""
        out = paths[0].parent / "libreoffice"
        profile = f"-env:UserInstallation={self._folder.as_uri()}"
        command = [self._program, profile, "--headless", "--convert-to", to, "--outdir", out]
        subprocess.run([*command, *paths], check=True, capture_output=True, timeout=150)
        saved = [out / f"{path.stem}.{to.partition(':')[0]}" for path in paths]
        assert all(path.exists() for path in saved), "LibreOffice could not open a file."
        return saved


class SheetJS:
    def __init__(self):
        self._node, modules = require_node_package("xlsx")
        self._module = json.dumps(str(modules / "xlsx"))

    def run(self, script, path):
        """The script has `XLSX`, and `path` to write to."""
        start = f"const XLSX = require({self._module}), path = process.argv[1];"
        subprocess.run([self._node, "-e", start + script, path], check=True, timeout=60)
        return path
