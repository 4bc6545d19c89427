cimc_stage(ir USES support)
