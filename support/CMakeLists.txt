cimc_stage(support LIBRARIES onnxruntime::onnxruntime ONNX::onnx_proto protobuf::libprotobuf
  spdlog::spdlog TBB::tbb ${ZIP_LIBRARY} ${CMAKE_DL_LIBS})

# Leptonica is loaded when the first image is read, from beside the other libraries.
set_source_files_properties(data/image.cpp PROPERTIES
  COMPILE_DEFINITIONS CIMC_LEPTONICA="libleptonica.so.6")
target_include_directories(cimc_support SYSTEM PRIVATE ${LEPTONICA_INCLUDE_DIR})
