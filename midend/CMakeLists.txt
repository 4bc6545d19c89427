cimc_stage(midend USES ir machine LIBRARIES TBB::tbb)
