cimc_stage(runtime USES machine LIBRARIES hwy::hwy TBB::tbb)

# Programming the cells is plain loops over millions of them, which -O2 leaves scalar.
set_source_files_properties(analog/array.cpp analog/mac.cpp exec/images.cpp PROPERTIES COMPILE_OPTIONS
  "$<$<CONFIG:Release>:-O3;-fno-math-errno;-fno-trapping-math>")
