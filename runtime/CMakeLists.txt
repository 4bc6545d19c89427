cimc_stage(runtime USES machine LIBRARIES hwy::hwy TBB::tbb)
