# Three components: `command` (bin/cimc), `library` (the driver for C++) and, for wheels, `python`.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

if(SKBUILD)
  set(CMAKE_INSTALL_BINDIR ${SKBUILD_SCRIPTS_DIR})
endif()
install(TARGETS cimc COMPONENT command)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/cimc)
set(headers_dir ${CMAKE_INSTALL_INCLUDEDIR}/cimc)

# Users link cimc::driver, which brings the other stages with it.
set_target_properties(cimc_tools PROPERTIES EXPORT_NAME driver)
target_compile_features(cimc_tools INTERFACE cxx_std_23)
list(TRANSFORM CIMC_STAGES PREPEND cimc_ OUTPUT_VARIABLE libraries)
install(TARGETS ${libraries} EXPORT cimc COMPONENT library INCLUDES DESTINATION ${headers_dir})
install(EXPORT cimc NAMESPACE cimc:: FILE Targets.cmake DESTINATION ${package_dir}
  COMPONENT library)

# The driver's header, and all that it includes.
set(pending tools/driver.h)
while(pending)
  list(POP_FRONT pending header)
  if(header IN_LIST public_headers)
    continue()
  endif()
  list(APPEND public_headers ${header})
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${headers_dir}/${folder} COMPONENT library)
  file(STRINGS ${header} includes REGEX "^#include \"")
  list(TRANSFORM includes REPLACE "^#include \"(.*)\".*" "\\1")
  list(APPEND pending ${includes})
endwhile()

write_basic_package_version_file(cimcConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/cimcConfig.cmake cmake/Dependencies.cmake
  ${PROJECT_BINARY_DIR}/cimcConfigVersion.cmake DESTINATION ${package_dir} COMPONENT library)
