cimc_stage(midend USES frontend machine LIBRARIES TBB::tbb)
