#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace cimc::inline tools {

enum class DumpView : uint8_t {
  kSummary,
  kGraph,
  kLayers,
  kGroups,
  kArrays,
  kMemory,
  kCode,
  kAssembly
};

/// An empty list lets all pass. What is shown passes every list.
struct DumpFilter {
  std::vector<std::string> layers, engines;
  std::vector<int64_t> groups, cores;
};

struct DumpOptions {
  DumpView view = DumpView::kSummary;
  DumpFilter filter;
  bool json = false;
};

using Print = std::function<void(std::string_view)>;

/// The assembly view also shows a program that the verifier refuses.
void dump_program(const std::filesystem::path& path, const DumpOptions& options,
                  const Print& print);

}  // namespace cimc::inline tools
