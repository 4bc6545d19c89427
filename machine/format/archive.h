#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "machine/format/program.h"

namespace cimc::inline machine {

/// One direction of one form of a program: it reads or writes each value that it is shown. Both
/// forms, the text and the file's description, go by name and leave out `usual` values.
class Archive {
 public:
  using Name = std::string_view;
  using Names = std::span<const std::string_view>;
  using List = std::variant<std::vector<uint8_t>*, std::vector<int32_t>*, std::vector<int64_t>*,
                            std::vector<float>*>;
  using Blob = std::variant<std::string*, std::vector<int8_t>*, std::vector<uint8_t>*>;

  /// Records that may be of several kinds. This also serves for an optional and for a variant.
  struct Records {
    Names kinds;
    size_t size = 0, most = SIZE_MAX;
    std::function<size_t(size_t index)> kind_of;
    /// Shows a record's fields to the archive, after making the record if it is not there yet.
    std::function<void(size_t index, size_t kind)> visit;
  };

  virtual ~Archive() = default;

  /// A reader refuses a value that needs more than `bits`, sign included.
  virtual void integer(Name name, int64_t& value, int64_t usual, int bits) = 0;
  /// An index into `words`, in which an empty word is no choice.
  virtual void choice(Name name, size_t& value, size_t usual, Names words) = 0;
  virtual void real(Name name, float& value, float usual) = 0;
  virtual void range(Name name, Range& value) = 0;
  virtual void text(Name name, std::string& value) = 0;
  virtual void list(Name name, List value) = 0;
  virtual void blob(Name name, Blob value) = 0;
  virtual void record(Name name, const std::function<void()>& visit) = 0;
  virtual void records(const Records& records) = 0;
  virtual void target(Target& value) = 0;
  virtual void code(Name name, std::vector<Queue>& queues) = 0;

  /// Whether it is also shown what a file keeps in other sections: tables, code and weights.
  virtual bool takes_all() const { return true; }
};

/// Shows all of a program to an archive that reads. The target comes first.
void read_program(Archive& reader, Program& program);

/// The same for one that writes.
void write_program(Archive& writer, const Program& program);

}  // namespace cimc::inline machine
