cimc_stage(tools USES backend runtime LIBRARIES nlohmann_json::nlohmann_json TBB::tbb)
