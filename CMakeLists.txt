cmake_minimum_required(VERSION 3.28)
project(cimc VERSION 0.1.0 LANGUAGES C CXX)

option(CIMC_TESTS "Build the unit tests" ON)

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Stage.cmake)

foreach(stage support machine frontend midend backend runtime tools)
  add_subdirectory(${stage})
endforeach()

if(CIMC_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
