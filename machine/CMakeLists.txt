cimc_stage(machine USES support LIBRARIES tomlplusplus::tomlplusplus ZLIB::ZLIB)
