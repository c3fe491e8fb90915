"""Slicer packages only the files that CMake lists."""

import json
import re
import shutil
import subprocess

import pytest

from support import REPOSITORY
from support.desktop import MODULES

# Script mode has no build to reconfigure, and no Slicer: the macro only prints what it is given.
LISTER = """
function(slicerMacroBuildScriptedModule)
  message("${ARGN}")
endfunction()
"""


@pytest.mark.skipif(not shutil.which("cmake"), reason="no cmake")
@pytest.mark.parametrize("module", MODULES)
def test_cmake_lists_every_file_of_a_module(module, tmp_path):
    folder, script = REPOSITORY / module, tmp_path / "list.cmake"
    script.write_text(LISTER + (folder / "CMakeLists.txt").read_text().replace("CONFIGURE_DEPENDS", ""))
    run = subprocess.run(["cmake", "-P", script], cwd=folder, capture_output=True, text=True, check=True)
    files = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
    needed = {name for name in files if not re.search(r"__pycache__|\.egg-info|CMakeLists", name)}
    assert needed - set(run.stderr.strip().split(";")) == set()
    assert f"add_subdirectory({module})" in (REPOSITORY / "CMakeLists.txt").read_text()


def test_the_catalogue_points_to_files_of_this_repository():
    listing = (REPOSITORY / "CMakeLists.txt").read_text()
    pictures = re.findall(r"\$\{raw_files\}/([\w/.-]+)", listing)
    assert len(pictures) >= 2 and all((REPOSITORY / name).is_file() for name in pictures)
    owner_and_name = re.search(r'SPSSM_REPOSITORY "(\S+)"', listing)[1]
    assert owner_and_name in json.loads((REPOSITORY / "Resources/SPSSM.json").read_text())["scm_url"]
