find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(python_package NB_DOMAIN cimc NB_SUPPRESS_WARNINGS module.cpp array_model.cpp)
target_link_libraries(python_package PRIVATE cimc_tools)
target_compile_definitions(python_package PRIVATE CIMC_VERSION="${PROJECT_VERSION}")
# Keeps our copies of static libraries apart from those in the onnx and torch packages.
target_link_options(python_package PRIVATE LINKER:--exclude-libs,ALL)

# With links to the sources beside the module, build/python is a folder to import from.
set(package ${PROJECT_BINARY_DIR}/python/cimc)
set_target_properties(python_package PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/cimc cimc/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/cimc/${entry} ${package}/${entry} SYMBOLIC)
endforeach()

install(TARGETS python_package DESTINATION cimc COMPONENT python EXCLUDE_FROM_ALL)
