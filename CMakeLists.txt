cmake_minimum_required(VERSION 3.28.0...3.28.0 FATAL_ERROR)

project(AnatomicalSimilarity)

# The Extensions Index reads each URL as one quoted literal.
set(EXTENSION_HOMEPAGE "https://github.com/AnatomicalSimilarity/SlicerAnatomicalSimilarity")
set(EXTENSION_CONTRIBUTORS "AnatomicalSimilarity developers")
set(EXTENSION_DESCRIPTION "Compare statistical shape models, and audit a database of 3D scans for copies, repeat scans and wrong patient IDs.")
set(EXTENSION_ICONURL "https://raw.githubusercontent.com/AnatomicalSimilarity/SlicerAnatomicalSimilarity/main/Resources/Icons/AnatomicalSimilarity.png")
set(EXTENSION_SCREENSHOTURLS "https://raw.githubusercontent.com/AnatomicalSimilarity/SlicerAnatomicalSimilarity/main/Resources/Screenshots/FeatureManifold.png https://raw.githubusercontent.com/AnatomicalSimilarity/SlicerAnatomicalSimilarity/main/Resources/Screenshots/ShapeSimilarity.png")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_LICENSE_FILE ${CMAKE_CURRENT_SOURCE_DIR}/LICENSE.txt)
set(EXTENSION_README_FILE ${CMAKE_CURRENT_SOURCE_DIR}/README.md)

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(src)
add_subdirectory(FeatureManifold)
add_subdirectory(ShapeSimilarity)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
