#pragma once

// NumPy's .npz format: a zip archive of .npy files.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "support/data/npy.h"
#include "support/files.h"

namespace cimc::inline support {

/// Arrays by name. Each is opened only on demand, so that others in the file may be of any kind.
using ArrayFile = std::map<std::string, std::function<std::unique_ptr<ArrayReader>()>>;

ArrayFile open_npz(const std::filesystem::path& path);

/// Joins tensors along their first axis, in an .npz, or in an .npy if the file is so named. They
/// wait on disk, so memory does not grow with their number. Where the tensors of one name differ
/// in their other axes, each becomes an array of its own: "name/0", "name/1" and so on.
class ArrayWriter {
 public:
  /// The file must outlive the writer.
  explicit ArrayWriter(OutputFile& file);
  ~ArrayWriter();

  void append(const std::string& name, const Tensor& tensor);

  /// Fills the file, but does not commit it.
  void finish();

 private:
  struct Spool;
  OutputFile& file_;
  std::vector<Spool> spools_;
};

}  // namespace cimc::inline support
