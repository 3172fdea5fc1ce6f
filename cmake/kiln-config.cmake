# find_package(kiln) gives kiln::kiln, the shared library, kiln::static and kiln::command.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/kiln-targets.cmake)
