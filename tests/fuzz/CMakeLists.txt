# libFuzzer targets, for the `fuzz` preset. `./dev fuzz` builds and runs them.
function(cimc_fuzzer name stage)
  add_executable(${name}_fuzzer ${name}_fuzzer.cpp ${ARGN})
  target_link_libraries(${name}_fuzzer PRIVATE cimc_${stage} TBB::tbb)
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
endfunction()

cimc_fuzzer(program runtime exercise.cpp mutate.cpp)
cimc_fuzzer(assembly runtime exercise.cpp)
cimc_fuzzer(target machine)
cimc_fuzzer(npy support)
