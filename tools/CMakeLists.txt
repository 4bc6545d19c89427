cimc_stage(tools USES frontend backend runtime LIBRARIES nlohmann_json::nlohmann_json TBB::tbb
  EXCEPT cli python)

# The report's page is compiled in, so that the binary needs no data files.
file(GLOB page_files CONFIGURE_DEPENDS report/*.html report/*.css report/*.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})
file(READ report/page.html page)
file(READ report/style.css style)
foreach(part common overview timeline arrays tables)
  file(READ report/${part}.js text)
  string(APPEND script "${text}\n")
endforeach()
file(CONFIGURE OUTPUT report_page.inc CONTENT "R\"page(${page})page\"" @ONLY)
target_include_directories(cimc_tools PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

file(GLOB command_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(cimc ${command_sources})
target_link_libraries(cimc PRIVATE cimc_tools CLI11::CLI11 TBB::tbb)
# Optimizing CLI11 takes long and gains nothing.
set_source_files_properties(cli/parser.cpp PROPERTIES
  COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS CIMC_VERSION="${PROJECT_VERSION}")
