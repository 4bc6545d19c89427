// The .cim file: a header, the fields of machine/format/archive.cpp in order, and a checksum.

#include "machine/format/program.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "machine/format/archive.h"
#include "machine/format/bytes.h"
#include "machine/format/encoding.h"
#include "machine/isa/limits.h"

namespace cimc::inline machine {
namespace {

// As in PNG, the magic number does not survive a transfer in text mode.
constexpr std::string_view kMagic = "\211CIM\r\n\032\n";
constexpr uint32_t kVersion = 1;
constexpr size_t kVersionAt = 8, kSizeAt = 12, kHeaderBytes = 20, kChecksumBytes = 4;

template <class T>
std::string_view bytes_of(const T* values, size_t count = 1) {
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

template <class T>
T from_bytes(std::string_view bytes) {
  T value;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

uint32_t checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

class BinaryWriter final : public Archive {
 public:
  explicit BinaryWriter(std::string& out) : out_(out) {}

  void integer(Name, int64_t& value, int64_t, int) override { put_signed(out_, value); }
  void choice(Name, size_t& value, size_t, Names) override { put_unsigned(out_, value); }
  void real(Name, float& value, float) override { out_ += bytes_of(&value); }
  void text(Name, std::string& value) override { put_array(value); }
  void record(Name, const std::function<void()>& visit) override { visit(); }
  void target(Target& value) override { put_array(to_toml(value)); }

  void range(Name, Range& value) override {
    put_signed(out_, value.begin);
    put_signed(out_, value.end);
  }

  void list(Name, List value) override {
    std::visit([&](const auto* values) { put_array(*values); }, value);
  }

  void blob(Name, Blob value) override {
    std::visit([&](const auto* values) { put_array(*values); }, value);
  }

  void records(const Records& records) override {
    put_unsigned(out_, records.size);
    for (size_t i = 0; i < records.size; ++i) {
      if (records.kinds.size() > 1) put_unsigned(out_, records.kind_of(i));
      records.visit(i, records.kind_of(i));
    }
  }

  void code(std::vector<Queue>& queues) override {
    std::vector<std::string> encoded(queues.size());
    std::ranges::transform(queues, encoded.begin(), encode_queue);
    while (!encoded.empty() && encoded.back().empty()) encoded.pop_back();
    put_unsigned(out_, encoded.size());
    for (const std::string& queue : encoded) put_array(queue);
  }

 private:
  void put_array(const auto& values) {
    put_unsigned(out_, values.size());
    const std::string_view bytes = bytes_of(values.data(), values.size());
    // The weights come last, and the checksum must not make the string grow to twice their size.
    out_.reserve(out_.size() + bytes.size() + kChecksumBytes);
    out_ += bytes;
  }

  std::string& out_;
};

class BinaryReader final : public Archive {
 public:
  BinaryReader(std::string_view bytes, std::string_view where) : in_(bytes, where), where_(where) {}

  void integer(Name name, int64_t& value, int64_t, int bits) override {
    value = in_.get_signed();
    if (value >> (bits - 1) != value >> 63) out_of_range(name);
  }

  void choice(Name name, size_t& value, size_t, Names words) override {
    value = in_.get_unsigned();
    if (value >= words.size() || words[value].empty()) out_of_range(name);
  }

  void real(Name, float& value, float) override { value = from_bytes<float>(in_.take(4)); }
  void range(Name, Range& value) override { value = {in_.get_signed(), in_.get_signed()}; }
  void text(Name, std::string& value) override { get_array(value); }
  void record(Name, const std::function<void()>& visit) override { visit(); }

  void list(Name, List value) override {
    std::visit([&](auto* values) { get_array(*values); }, value);
  }

  void blob(Name, Blob value) override {
    std::visit([&](auto* values) { get_array(*values); }, value);
  }

  void records(const Records& records) override {
    const size_t size = in_.get_count();
    if (size > records.most) out_of_range(records.kinds.front());
    for (size_t i = 0; i < size; ++i) {
      size_t kind = 0;
      if (records.kinds.size() > 1) choice(records.kinds.front(), kind, 0, records.kinds);
      records.visit(i, kind);
    }
  }

  void target(Target& value) override {
    value = parse_target(in_.take(in_.get_count()), fmt::format("{}'s target", where_));
    engines_ = engine_count(value.cores.count);
  }

  void code(std::vector<Queue>& queues) override {
    const size_t used = in_.get_count();
    if (used > engines_) in_.refuse("it has code for engines that its target lacks");
    queues.resize(engines_);
    for (size_t engine = 0; engine < used; ++engine) {
      ByteReader queue(in_.take(in_.get_count()), where_);
      queues[engine] = decode_queue(queue, instruction_budget_);
    }
  }

  void finish() const {
    if (in_.left() > 0) in_.refuse("bytes follow its last field");
  }

 private:
  template <class Array>
  void get_array(Array& values) {
    constexpr size_t kItemBytes = sizeof(typename Array::value_type);
    const std::string_view bytes = in_.take(in_.get_count(kItemBytes) * kItemBytes);
    values.resize(bytes.size() / kItemBytes);
    bytes.copy(reinterpret_cast<char*>(values.data()), bytes.size());
  }

  [[noreturn]] void out_of_range(Name name) const {
    in_.refuse(fmt::format("a value of `{}` is out of range", name));
  }

  ByteReader in_;
  std::string_view where_;
  size_t engines_ = 0;
  int64_t instruction_budget_ = kMaxInstructions;
};

/// What lies between a sound header and a matching checksum.
std::string_view payload(std::string_view bytes, std::string_view where) {
  if (!bytes.starts_with(kMagic)) {
    throw Error(where, "this is not a cimc program", "give a file that `cimc compile` wrote");
  }
  const auto damaged = [&](std::string_view cause) {
    return Error(where, cause, "copy or compile it again");
  };
  if (bytes.size() < kHeaderBytes + kChecksumBytes) throw damaged("the file is cut short");
  if (const auto version = from_bytes<uint32_t>(bytes.substr(kVersionAt)); version != kVersion) {
    throw Error(where, fmt::format("its format has version {}, not {}", version, kVersion),
                "use a newer cimc, or compile it again");
  }
  if (const auto size = from_bytes<uint64_t>(bytes.substr(kSizeAt)); size != bytes.size()) {
    throw damaged(fmt::format("the file is {}: it has {} bytes instead of {}",
                              bytes.size() < size ? "cut short" : "too long", bytes.size(), size));
  }
  const std::string_view summed = bytes.substr(0, bytes.size() - kChecksumBytes);
  if (checksum(summed) != from_bytes<uint32_t>(bytes.substr(summed.size()))) {
    throw damaged("the file is damaged: its checksum does not match");
  }
  return summed.substr(kHeaderBytes);
}

}  // namespace

void seal_program(std::string& bytes) {
  const uint64_t size = bytes.size() + kChecksumBytes;
  bytes.replace(kSizeAt, sizeof size, bytes_of(&size));
  const uint32_t sum = checksum(bytes);
  bytes += bytes_of(&sum);
}

std::string encode_program(const Program& program) {
  std::string bytes(kMagic);
  bytes += bytes_of(&kVersion);
  bytes.resize(kHeaderBytes);
  BinaryWriter writer(bytes);
  write_program(writer, program);
  seal_program(bytes);
  return bytes;
}

Program decode_program(std::string_view bytes, std::string_view where) {
  Program program;
  BinaryReader reader(payload(bytes, where), where);
  read_program(reader, program);
  reader.finish();
  return program;
}

int64_t code_bytes(const Program& program) {
  int64_t bytes = 0;
  for (const auto& step : program.steps) {
    const auto* segment = std::get_if<Segment>(&step);
    if (!segment) continue;
    for (const Queue& queue : segment->queues) bytes += std::ssize(encode_queue(queue));
  }
  return bytes;
}

}  // namespace cimc::inline machine
