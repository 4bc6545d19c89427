cimc_stage(backend USES midend LIBRARIES TBB::tbb)
