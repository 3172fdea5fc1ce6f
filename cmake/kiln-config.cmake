# find_package(kiln) gives the targets kiln::kiln, the shared library, and kiln::static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/kiln-targets.cmake)
