cimc_stage(support LIBRARIES onnxruntime::onnxruntime spdlog::spdlog TBB::tbb ${ZIP_LIBRARY})
