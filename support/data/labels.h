#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

namespace cimc::inline support {

/// The class of each sample, from an .npy, an .npz or a text file. Rows of text that name files
/// are put in the order of `sample_files`.
std::vector<int64_t> read_labels(const std::filesystem::path& path,
                                 std::span<const std::filesystem::path> sample_files = {});

}  // namespace cimc::inline support
