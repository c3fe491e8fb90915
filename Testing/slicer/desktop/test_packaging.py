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


@pytest.mark.skipif(not shutil.which("cmake"), reason="no cmake")
def test_the_catalogue_points_to_files_of_this_repository(tmp_path):
    settings = (REPOSITORY / "CMakeLists.txt").read_text().partition("project(SPSSM)")[2].partition("find_package")[0]
    (tmp_path / "links.cmake").write_text(settings + 'message("${EXTENSION_ICONURL} ${EXTENSION_SCREENSHOTURLS}")')
    command = ["cmake", "-P", tmp_path / "links.cmake"]
    links = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=True).stderr.split()
    address = json.loads((REPOSITORY / "Resources/SPSSM.json").read_text())["scm_url"].removesuffix(".git")
    raw_files = address.replace("github.com", "raw.githubusercontent.com") + "/main/"
    assert len(links) >= 2 and all((REPOSITORY / link.removeprefix(raw_files)).is_file() for link in links)
