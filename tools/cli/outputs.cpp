#include "tools/cli/outputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "support/data/data_files.h"
#include "support/error.h"

namespace cimc::inline tools::cli {
namespace {

namespace fs = std::filesystem;

fs::path resolved(const fs::path& path) {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
}

void refuse_same(const fs::path& output, const fs::path& input) {
  std::error_code missing;
  if (!fs::equivalent(output, input, missing)) return;
  throw Error(output.string(), "is an input of this command", "choose another output path");
}

/// Such a name is a slip that may cost a model, or a wish for a format that we do not write.
void refuse_other_format(const fs::path& output, Outputs::Extensions suitable) {
  constexpr std::string_view kKnown[] = {
      ".cim", ".csv",  ".gz",  ".h5",   ".htm",  ".html",   ".jpeg", ".jpg", ".json",
      ".mat", ".md",   ".npy", ".npz",  ".onnx", ".pb",     ".pdf",  ".pkl", ".png",
      ".pt",  ".pth",  ".py",  ".s",    ".svg",  ".tflite", ".toml", ".tsv", ".txt",
      ".xls", ".xlsx", ".xml", ".yaml", ".yml",  ".zip"};
  const std::string extension = extension_of(output);
  if (!std::ranges::contains(kKnown, extension) || std::ranges::contains(suitable, extension)) {
    return;
  }
  const std::string_view usual = *suitable.begin();
  throw Error(output.string(),
              fmt::format("is named as {}, but this output's format is {}", extension, usual),
              fmt::format("name it {}", fs::path(output).replace_extension(usual).string()));
}

[[noreturn]] void fail_to_print() {
  throw Error("standard output",
              fmt::format("cannot be written ({})", std::generic_category().message(errno)),
              "send it elsewhere");
}

}  // namespace

Outputs::Outputs(const std::vector<std::optional<fs::path>>& inputs) {
  for (const auto& input : inputs) {
    if (input) inputs_.append_range(list_data_files(*input));
  }
}

Outputs::~Outputs() {
  files_.clear();
  std::error_code not_empty;
  for (const fs::path& folder : made_folders_) fs::remove(folder, not_empty);
}

void Outputs::make_folder(const fs::path& path) {
  std::error_code error;
  if (fs::create_directory(path, error)) made_folders_.push_back(path);
  if (!error) return;
  throw Error(path.string(), fmt::format("cannot be made a folder ({})", error.message()),
              "name one in a folder that exists, and that you may write");
}

OutputFile& Outputs::open(const fs::path& path, Extensions extensions) {
  std::error_code ignored;
  if (fs::is_regular_file(path, ignored)) {
    for (const fs::path& input : inputs_) refuse_same(path, input);
  }
  for (const OutputFile& other : files_) {
    if (resolved(other.path()) != resolved(path) || fs::is_character_file(path, ignored)) continue;
    throw Error(path.string(), "is named for two outputs", "give each its own path");
  }
  refuse_other_format(path, extensions);
  return files_.emplace_back(path);
}

OutputFile* Outputs::open(const std::optional<fs::path>& path, Extensions extensions) {
  return path ? &open(*path, extensions) : nullptr;
}

void Outputs::add_input(const fs::path& input) {
  for (const OutputFile& file : files_) refuse_same(file.path(), input);
  inputs_.push_back(input);
}

void Outputs::remove_unless_written(const fs::path& path) {
  const auto is_it = [&](const OutputFile& file) {
    return resolved(file.path()) == resolved(path);
  };
  if (std::ranges::any_of(files_, is_it)) return;
  for (const fs::path& input : inputs_) refuse_same(path, input);
  stale_.push_back(path);
}

void Outputs::commit() {
  for (OutputFile& file : files_) file.close();
  for (OutputFile& file : files_) file.commit();
  for (const fs::path& path : stale_) fs::remove(path);
}

void print(std::string_view text) {
  if (text.empty()) return;
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size()) fail_to_print();
}

void finish(std::string_view result) {
  print(result);
  if (std::fflush(stdout) != 0) fail_to_print();
  std::_Exit(0);
}

}  // namespace cimc::inline tools::cli
