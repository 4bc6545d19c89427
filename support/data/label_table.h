#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

namespace cimc::inline support {

/// The classes in a text file. Rows that name `sample_files` are put in their order.
std::vector<int64_t> read_label_table(const std::filesystem::path& path,
                                      std::span<const std::filesystem::path> sample_files);

/// Nothing, unless it is a whole number from 0 up.
std::optional<int64_t> as_class(double value);

}  // namespace cimc::inline support
