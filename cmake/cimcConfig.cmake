# find_package(cimc) gives the target cimc::driver.
if(NOT TARGET cimc::driver)
  enable_language(C)  # LLVM's package runs checks in C.
  include(${CMAKE_CURRENT_LIST_DIR}/Dependencies.cmake)
  include(${CMAKE_CURRENT_LIST_DIR}/Targets.cmake)
endif()
