#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <fstream>

#include "frontend/source/proto.h"
#include "support/error.h"
#include "support/onnx/onnx_walk.h"

namespace cimc::inline frontend::importer {
namespace {

namespace fs = std::filesystem;

struct Reference {
  std::string location;
  uint64_t offset = 0;
  uint64_t length = 0;  // Or 0 for the whole tensor, as ONNX and ONNX Runtime read it.
};

Reference read_reference(const onnx::TensorProto& tensor, const std::string& where) {
  const auto number = [&](const std::string& text) {
    uint64_t value = 0;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data(), end, value) == std::from_chars_result{end, {}}) return value;
    throw Error(where,
                fmt::format("tensor '{}' has '{}' as its offset or length", tensor.name(), text),
                "export the model again");
  };
  Reference reference;
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == "location") reference.location = entry.value();
    if (entry.key() == "offset") reference.offset = number(entry.value());
    if (entry.key() == "length") reference.length = number(entry.value());
  }
  return reference;
}

bool lies_in(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// A model's folder is where its path is, or where its bytes really are: in Hugging Face's cache,
/// the model and its data are both links into one folder of blobs.
fs::path resolve(const fs::path& model_path, const std::string& location) {
  const fs::path folder = fs::canonical(fs::absolute(model_path).parent_path());
  std::error_code error;
  const fs::path file = fs::weakly_canonical(folder / location, error);
  const bool beside_blob = lies_in((folder / location).lexically_normal(), folder) &&
                           file.parent_path() == fs::canonical(model_path).parent_path();
  if (!error && !location.contains('\0') && (lies_in(file, folder) || beside_blob)) return file;
  throw Error(model_path.string(),
              fmt::format("its weight file '{}' lies outside the model's folder", location),
              "save the model with its weight file beside it");
}

bool is_lfs_pointer(const fs::path& file) {
  std::string start(kLfsSignature.size(), '\0');
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  return start == kLfsSignature;
}

std::string read_bytes(const fs::path& file, const Reference& reference,
                       const onnx::TensorProto& tensor) {
  const uint64_t size = fs::file_size(file);
  const uint64_t left = size - std::min(reference.offset, size);
  const auto type = static_cast<DType>(tensor.data_type());
  const Shape shape(tensor.dims().begin(), tensor.dims().end());
  check_size(shape, false, file.string());
  const uint64_t whole = is_plain(type) ? element_count(shape) * byte_size(type) : left;
  const uint64_t length = reference.length > 0 ? reference.length : whole;
  if (length > left) {
    throw Error(file.string(),
                fmt::format("it has {} bytes, but tensor '{}' needs {} from offset {}", size,
                            tensor.name(), length, reference.offset),
                "the file is cut short, so copy or download it again");
  }
  std::ifstream stream(file, std::ios::binary);
  stream.seekg(static_cast<std::streamoff>(reference.offset));
  std::string bytes;
  bytes.resize_and_overwrite(length, [&](char* data, size_t count) {
    return stream.read(data, static_cast<std::streamsize>(count)).gcount();
  });
  if (!stream) throw Error(file.string(), "it cannot be read", "check its permissions");
  return bytes;
}

/// Shapes and axes cannot be made up, even for timing.
bool decides_shapes(const onnx::TensorProto& tensor) {
  return tensor.data_type() == onnx::TensorProto::INT64 && tensor.dims_size() <= 1 &&
         (tensor.dims_size() == 0 || tensor.dims(0) <= kSmallConstant);
}

}  // namespace

std::set<fs::path> load_external_data(onnx::ModelProto& model, const std::string& where,
                                      const std::optional<fs::path>& model_path,
                                      bool allow_missing) {
  std::set<fs::path> files;
  for_each_tensor(model, [&](onnx::TensorProto& tensor) {
    if (tensor.data_location() != onnx::TensorProto::EXTERNAL) return;
    const auto take = [&](std::string bytes) {
      tensor.set_raw_data(std::move(bytes));
      tensor.clear_data_location();
      tensor.clear_external_data();
    };
    if (std::ranges::contains(tensor.dims(), 0)) return take("");
    const Reference reference = read_reference(tensor, where);
    if (!model_path) {
      throw Error(where, fmt::format("its weights are in the file '{}'", reference.location),
                  "give the model's path, or load it with its external data");
    }
    const fs::path file = resolve(*model_path, reference.location);
    const bool exists = fs::is_regular_file(file);
    if (exists && !is_lfs_pointer(file)) {
      files.insert(file);
      return take(read_bytes(file, reference, tensor));
    }
    if (allow_missing && !decides_shapes(tensor)) return;
    throw Error(
        where,
        fmt::format("its weight file '{}' is {}", reference.location,
                    exists ? "a Git LFS pointer" : "missing"),
        fmt::format("{}{}", exists ? "run 'git lfs pull'" : "put it beside the model",
                    allow_missing ? fmt::format(", since shapes depend on '{}'", tensor.name())
                                  : ", or use --timing-only for cycles and energy alone"));
  });
  return files;
}

}  // namespace cimc::inline frontend::importer
