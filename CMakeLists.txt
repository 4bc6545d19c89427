cmake_minimum_required(VERSION 3.28)
project(cimc VERSION 0.1.0 LANGUAGES C CXX)

option(CIMC_TESTS "Build the unit tests" ON)
option(CIMC_PYTHON "Build the Python module" ON)

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Stage.cmake)

set(CIMC_STAGES support machine ir frontend midend backend runtime tools)
foreach(stage IN LISTS CIMC_STAGES)
  add_subdirectory(${stage})
endforeach()

if(CIMC_PYTHON)
  add_subdirectory(tools/python)
endif()
include(cmake/Install.cmake)

if(CIMC_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
