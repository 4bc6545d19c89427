#include "machine/format/description.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <unordered_map>
#include <utility>

#include "machine/format/archive.h"

namespace cimc::inline machine {
namespace {

class DescriptionWriter final : public Archive {
 public:
  /// The names, then the fields.
  std::string take() const {
    std::string bytes;
    put_unsigned(bytes, names_.size());
    for (const std::string_view name : names_) {
      put_unsigned(bytes, name.size());
      bytes += name;
    }
    return bytes += out_;
  }

  void integer(Name name, int64_t& value, int64_t usual, int) override {
    if (value != usual) field(name, [&] { put_signed(out_, value); });
  }

  void choice(Name name, size_t& value, size_t usual, Names words) override {
    if (value != usual) put(name, value < words.size() ? words[value] : "");
  }

  void real(Name name, float& value, float usual) override {
    if (bytes_of(&value) != bytes_of(&usual)) put(name, bytes_of(&value));
  }

  void range(Name name, Range& value) override {
    if (value == Range{}) return;
    field(name, [&] {
      put_signed(out_, value.begin);
      put_signed(out_, value.end);
    });
  }

  void text(Name name, std::string& value) override { put_array(name, value); }

  void list(Name name, List value) override {
    std::visit([&](const auto* values) { put_array(name, *values); }, value);
  }

  void blob(Name name, Blob value) override {
    std::visit([&](const auto* values) { put_array(name, *values); }, value);
  }

  void record(Name name, const std::function<void()>& visit) override { field(name, visit); }

  void records(const Records& records) override {
    for (size_t i = 0; i < records.size; ++i) {
      const size_t kind = records.kind_of(i);
      field(records.kinds[kind], [&] { records.visit(i, kind); });
    }
  }

  void target(Target& value) override { put("target", to_toml(value)); }
  void code(Name, std::vector<Queue>&) override {}
  bool takes_all() const override { return false; }

 private:
  void field(Name name, const auto& write_value) {
    const auto [known, is_new] = numbers_.try_emplace(name, names_.size());
    if (is_new) names_.push_back(name);
    put_unsigned(out_, known->second);
    const size_t start = out_.size();
    write_value();
    std::string length;
    put_unsigned(length, out_.size() - start);
    out_.insert(start, length);
  }

  void put(Name name, std::string_view bytes) {
    field(name, [&] { out_ += bytes; });
  }

  void put_array(Name name, const auto& values) {
    if (!values.empty()) put(name, bytes_of(values.data(), values.size()));
  }

  std::string out_;
  std::vector<Name> names_;
  std::unordered_map<Name, size_t> numbers_;
};

class DescriptionReader final : public Archive {
 public:
  Program read(ByteReader in) {
    names_.resize(in.get_count());
    for (Name& name : names_) name = in.take(in.get_count());
    Program program;
    read_record(in, [&] { read_program(*this, program); });
    return program;
  }

  void integer(Name name, int64_t& value, int64_t, int bits) override {
    with_value(name, [&](ByteReader& in) {
      value = in.get_signed();
      if (value >> (bits - 1) != value >> 63) in.refuse(fmt::format("`{}` is out of range", name));
    });
  }

  void choice(Name name, size_t& value, size_t, Names words) override {
    with_value(name, [&](ByteReader& in) {
      const Name word = in.take(in.left());
      value = std::ranges::find(words, word) - words.begin();
      if (value < words.size() && !word.empty()) return;
      refuse_newer(in.where(), fmt::format("its `{}` is {:?}, which is unknown", name, word));
    });
  }

  void real(Name name, float& value, float) override {
    with_value(name, [&](ByteReader& in) { value = in.get_fixed<float>(); });
  }

  void range(Name name, Range& value) override {
    with_value(name, [&](ByteReader& in) { value = {in.get_signed(), in.get_signed()}; });
  }

  void text(Name name, std::string& value) override { get_array(name, value); }

  void list(Name name, List value) override {
    std::visit([&](auto* values) { get_array(name, *values); }, value);
  }

  void blob(Name name, Blob value) override {
    std::visit([&](auto* values) { get_array(name, *values); }, value);
  }

  void record(Name name, const std::function<void()>& visit) override {
    const bool outer = std::exchange(in_debug_, in_debug_ || name == "debug");
    with_value(name, [&](ByteReader& in) { read_record(in.part(in.left()), visit); });
    in_debug_ = outer;
  }

  void records(const Records& records) override {
    size_t index = 0;
    for (size_t i = first_; i < fields_.size(); ++i) {
      const size_t kind = std::ranges::find(records.kinds, fields_[i].name) - records.kinds.begin();
      if (kind == records.kinds.size()) continue;
      if (index == records.most) refuse_repeat(fields_[i]);
      fields_[i].used = true;
      read_record(fields_[i].value, [&] { records.visit(index++, kind); });
    }
  }

  void target(Target& value) override {
    with_value("target", [&](ByteReader& in) {
      value = parse_target(in.take(in.left()), fmt::format("{}'s target", in.where()));
    });
  }

  void code(Name, std::vector<Queue>&) override {}
  bool takes_all() const override { return false; }

 private:
  struct Field {
    Name name;
    ByteReader value;
    bool used = false;
  };

  /// An unknown field could change a result, unless it is debug information.
  void read_record(ByteReader in, const auto& visit) {
    const size_t outer = std::exchange(first_, fields_.size());
    while (in.left() > 0) {
      const uint64_t number = in.get_unsigned();
      if (number >= names_.size()) in.refuse("a field has no name");
      fields_.push_back({names_[number], in.part(in.get_count())});
    }
    visit();
    for (; fields_.size() > first_; fields_.pop_back()) {
      if (fields_.back().used || in_debug_) continue;
      refuse_newer(in.where(), fmt::format("it has an unknown field, {:?}", fields_.back().name));
    }
    first_ = outer;
  }

  void with_value(Name name, const auto& read) {
    std::optional<ByteReader> value;
    for (Field& field : std::span(fields_).subspan(first_)) {
      if (field.name != name) continue;
      if (value) refuse_repeat(field);
      field.used = true;
      value = field.value;
    }
    if (!value) return;
    read(*value);
    if (value->left() > 0) value->refuse(fmt::format("bytes follow a value of `{}`", name));
  }

  void get_array(Name name, auto& values) {
    with_value(name, [&](ByteReader& in) { in.get_rest(values); });
  }

  [[noreturn]] static void refuse_repeat(const Field& field) {
    field.value.refuse(fmt::format("it has `{}` twice", field.name));
  }

  std::vector<Name> names_;
  std::vector<Field> fields_;  // Of all the records that are being read.
  size_t first_ = 0;           // Of the innermost one's.
  bool in_debug_ = false;
};

}  // namespace

std::string encode_description(const Program& program) {
  DescriptionWriter writer;
  write_program(writer, program);
  return writer.take();
}

Program decode_description(ByteReader in) {
  Program program = DescriptionReader().read(in);
  if (program.target.cores.count == 0) in.refuse("it has no target");
  return program;
}

}  // namespace cimc::inline machine
