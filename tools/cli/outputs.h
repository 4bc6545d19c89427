#pragma once

#include <deque>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "support/files.h"

namespace cimc::inline tools::cli {

/// The files that a command writes. They are opened before the work, so that a bad path fails at
/// once, and none replaces an old file until all are whole.
class Outputs {
 public:
  using Extensions = std::initializer_list<std::string_view>;

  /// A folder among the inputs stands for the sample files in it.
  explicit Outputs(const std::vector<std::optional<std::filesystem::path>>& inputs);
  ~Outputs();

  /// Refuses a path that names an input or another output, or whose extension belongs to another
  /// format. `extensions` are those that suit the content, the usual one first.
  OutputFile& open(const std::filesystem::path& path, Extensions extensions);
  OutputFile* open(const std::optional<std::filesystem::path>& path, Extensions extensions);

  /// For an input that comes to light after the outputs were opened.
  void add_input(const std::filesystem::path& input);

  /// Unless it exists. It is removed again if it stays empty.
  void make_folder(const std::filesystem::path& path);

  /// For a file of an earlier run, which would pass for one of this. It goes on `commit`.
  void remove_unless_written(const std::filesystem::path& path);

  void commit();

 private:
  std::vector<std::filesystem::path> inputs_, made_folders_, stale_;
  std::deque<OutputFile> files_;
};

void print(std::string_view text);

/// Prints the result and ends the process, which frees a large model faster than destructors do.
[[noreturn]] void finish(std::string_view result = "");

}  // namespace cimc::inline tools::cli
