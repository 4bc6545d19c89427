cimc_stage(support LIBRARIES onnxruntime::onnxruntime ONNX::onnx_proto protobuf::libprotobuf
  spdlog::spdlog TBB::tbb ${ZIP_LIBRARY})
