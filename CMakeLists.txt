cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(SPSSM)

set(SPSSM_REPOSITORY "OWNER/SlicerSPSSM" CACHE STRING "The GitHub owner/name that the extension's links point to")
set(raw_files "https://raw.githubusercontent.com/${SPSSM_REPOSITORY}/main")

set(EXTENSION_HOMEPAGE "https://github.com/${SPSSM_REPOSITORY}")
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
