cimc_stage(support LIBRARIES onnxruntime::onnxruntime ONNX::onnx_proto protobuf::libprotobuf
  spdlog::spdlog TBB::tbb ${ZIP_LIBRARY} ICU::uc ${MAGICK_LINK_LIBRARIES})

set_source_files_properties(data/picture.cpp PROPERTIES
  COMPILE_OPTIONS "${MAGICK_CFLAGS_OTHER};-isystem;${MAGICK_INCLUDEDIR}")
