cimc_stage(frontend USES ir machine
  LIBRARIES ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf LLVMSupport TBB::tbb hwy::hwy)

# Lets the marked loops over weights vectorize their sums. It needs no OpenMP runtime.
target_compile_options(cimc_frontend PRIVATE -fopenmp-simd)
