# cimc_stage(NAME [USES stage...] [LIBRARIES library...] [EXCEPT folder...])
#
# Makes the current folder the library cimc_NAME. Each stage has an include root of its own, with a
# link to its folder alone, so including a stage that is not under USES fails to build.
function(cimc_stage name)
  cmake_parse_arguments(ARG "" "" "USES;LIBRARIES;EXCEPT" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp *.h)
  foreach(folder IN LISTS ARG_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "^${folder}/")
  endforeach()
  set(root ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${name} SYMBOLIC)
  list(TRANSFORM ARG_USES PREPEND cimc_)

  add_library(cimc_${name} STATIC ${sources})
  set_target_properties(cimc_${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(cimc_${name} PUBLIC $<BUILD_INTERFACE:${root}>)
  target_link_libraries(cimc_${name} PUBLIC ${ARG_USES} fmt::fmt PRIVATE ${ARG_LIBRARIES})
endfunction()
