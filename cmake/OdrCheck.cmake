# cimc_odr_check(TARGET...) adds the target odr_check, which fails if two source files give one name
# to different types. Such a pair shares the code of its templates, and corrupts memory.
#
# GCC compares types when it merges link-time code. The objects hold machine code too, so programs
# link as quickly as ever, and the check generates none.
add_compile_options(-flto -ffat-lto-objects)
add_link_options(-fno-lto)

function(cimc_odr_check)
  list(TRANSFORM ARGN REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
  add_custom_target(odr_check
    COMMAND ${CMAKE_CXX_COMPILER} -r -flto -flinker-output=rel -Werror=odr ${objects} -o odr_check.o
    COMMENT "Looking for types that share a name" COMMAND_EXPAND_LISTS VERBATIM)
  add_dependencies(odr_check ${ARGN})
endfunction()
