cimc_stage(frontend USES support
  LIBRARIES ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf LLVMSupport TBB::tbb)
