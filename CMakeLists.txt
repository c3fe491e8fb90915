cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(SPSSM)

# The repository's address stands in the catalogue entry alone.
file(READ Resources/SPSSM.json catalogue_entry)
string(JSON scm_url GET "${catalogue_entry}" scm_url)
string(REGEX REPLACE "^https://github.com/(.+)\\.git$" "\\1" repository "${scm_url}")
set(raw_files "https://raw.githubusercontent.com/${repository}/main")

set(EXTENSION_HOMEPAGE "https://github.com/${repository}")
set(EXTENSION_CONTRIBUTORS "The SlicerSPSSM contributors")
set(EXTENSION_DESCRIPTION "Reconstructs a patient's 3D femur or tibia from two to six calibrated X-rays, with a shape-partitioned statistical shape model.")
set(EXTENSION_ICONURL "${raw_files}/Resources/SPSSM.png")
set(EXTENSION_SCREENSHOTURLS "${raw_files}/Resources/screenshots/inspect.png ${raw_files}/Resources/screenshots/measure.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(SPSSMReconstruction)
add_subdirectory(SPSSMPartitionEditor)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
