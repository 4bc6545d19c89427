// The one description of each stored struct. Files and assembly go by these names, and leave out
// the values that a struct starts with. To add a field, list it here, anywhere; never change a
// field's name or default. The layers and sub-operators are also in machine/image/tables.cpp.

#include "machine/format/archive.h"

#include <array>
#include <optional>
#include <type_traits>

#include "machine/format/members.h"

namespace cimc::inline machine {
namespace {

using Name = Archive::Name;

/// A member, with its name in the text form. Where it holds a variant, each alternative has a name.
template <class Owner, class Member>
struct Field {
  Name name;
  Member Owner::* member;
  std::array<Name, 2> other_names = {};
};

/// A member that is bulk data, rather than text or numbers to read.
template <class Owner, class Member>
struct Bulk {
  Name name;
  Member Owner::* member;
};

/// A field that a file keeps in a section of its own.
template <class Inner>
struct Apart {
  Inner field;
};

template <class T>
struct Schema;

template <class T>
void describe(Archive& archive, T& value) {
  Schema<T>::describe(archive, value);
}

constexpr Name kBools[] = {"false", "true"};
constexpr Name kCombines[] = {"none", "add", "mul", "div", "min", "max"};
constexpr Name kTypes[] = {"",      "float32", "uint8", "int8",    "uint16",  "int16",  "int32",
                           "int64", "",        "bool",  "float16", "float64", "uint32", "uint64"};
Archive::Names words(bool) { return kBools; }
Archive::Names words(Combine) { return kCombines; }
Archive::Names words(DType) { return kTypes; }

template <class T>
void show(Archive& archive, Archive::Names names, T& value, const T& usual) {
  const Name name = names.front();
  if constexpr (std::is_enum_v<T> || std::is_same_v<T, bool>) {
    auto index = static_cast<size_t>(value);
    archive.choice(name, index, static_cast<size_t>(usual), words(value));
    if (static_cast<T>(index) != value) value = static_cast<T>(index);
  } else if constexpr (std::is_integral_v<T>) {
    int64_t wide = value;
    archive.integer(name, wide, usual, 8 * sizeof(T));
    if (wide != value) value = static_cast<T>(wide);
  } else if constexpr (std::is_same_v<T, float>) {
    archive.real(name, value, usual);
  } else if constexpr (std::is_same_v<T, Range>) {
    archive.range(name, value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    archive.text(name, value);
  } else if constexpr (std::is_same_v<T, Target>) {
    archive.target(value);
  } else {
    archive.record(name, [&] { describe(archive, value); });
  }
}

// A record is of one kind, but for a variant.
size_t kind_of(const auto&) { return 0; }
void show_kind(Archive& archive, auto& value, size_t) { describe(archive, value); }

template <class... Kinds>
size_t kind_of(const std::variant<Kinds...>& value) {
  return value.index();
}

template <class... Kinds>
void show_kind(Archive& archive, std::variant<Kinds...>& value, size_t kind) {
  if (kind != value.index()) value = std::array{std::variant<Kinds...>(Kinds{})...}[kind];
  std::visit([&](auto& held) { describe(archive, held); }, value);
}

template <class T>
void show(Archive& archive, Archive::Names names, std::vector<T>& list, const std::vector<T>&) {
  if constexpr (std::is_arithmetic_v<T>) {
    archive.list(names.front(), &list);
  } else if constexpr (std::is_same_v<T, Queue>) {
    archive.code(names.front(), list);
  } else {
    archive.records({names, list.size(), SIZE_MAX, [&](size_t i) { return kind_of(list[i]); },
                     [&](size_t i, size_t kind) {
                       show_kind(archive, i < list.size() ? list[i] : list.emplace_back(), kind);
                     }});
  }
}

template <class T>
void show(Archive& archive, Archive::Names names, std::optional<T>& value,
          const std::optional<T>&) {
  archive.records({names, value ? 1U : 0U, 1, [](size_t) { return 0U; },
                   [&](size_t, size_t) { describe(archive, value ? *value : value.emplace()); }});
}

template <class... Kinds>
void show(Archive& archive, Archive::Names names, std::variant<Kinds...>& value,
          const std::variant<Kinds...>&) {
  archive.records({names, 1, 1, [&](size_t) { return value.index(); },
                   [&](size_t, size_t kind) { show_kind(archive, value, kind); }});
}

template <class T, class Member>
void show(Archive& archive, T& value, const Field<T, Member>& field) {
  static const T kUsual{};
  const Name names[] = {field.name, field.other_names[0], field.other_names[1]};
  const size_t count = names[1].empty() ? 1 : names[2].empty() ? 2 : 3;
  show(archive, {names, count}, value.*field.member, kUsual.*field.member);
}

template <class T, class Member>
void show(Archive& archive, T& value, const Bulk<T, Member>& field) {
  archive.blob(field.name, &(value.*field.member));
}

template <class T, class Inner>
void show(Archive& archive, T& value, const Apart<Inner>& apart) {
  if (archive.takes_all()) show(archive, value, apart.field);
}

template <class T, class... Fields>
void fields(Archive& archive, T& value, const Fields&... field) {
  static_assert(kHasMembers<T, sizeof...(Fields)>, "list each member of a stored struct below");
  (show(archive, value, field), ...);
}

// Most members go by their own name. A list of records goes by the name of one.
#define F(member) \
  Field { #member, &T::member }
#define CIMC_SCHEMA(Type, ...)                           \
  template <>                                            \
  struct Schema<Type> {                                  \
    using T = Type;                                      \
    static void describe(Archive& archive, T& value) {   \
      fields(archive, value __VA_OPT__(, ) __VA_ARGS__); \
    }                                                    \
  }

CIMC_SCHEMA(Box, F(rows), F(cols), F(channels));
CIMC_SCHEMA(Extent, F(images), F(rows), F(cols), F(channels));
CIMC_SCHEMA(Window, F(kernel), F(stride), F(dilation), F(pad_before));
CIMC_SCHEMA(TensorInfo, F(name), F(type), F(shape));
CIMC_SCHEMA(Preprocessing, F(resize), F(crop), F(bgr), F(scale), F(mean), F(deviation));
CIMC_SCHEMA(Quantization, F(scale), F(zero), F(origin));
CIMC_SCHEMA(Edge, F(tensor), F(view), F(order), F(extent), F(quantization), F(bytes));

CIMC_SCHEMA(Epilogue, F(bias), F(scale), F(shift), F(combine), F(operand_zero), F(operand_scale),
            F(operand_shift), F(slope), F(low), F(high), F(table), F(table_zero), F(table_scale),
            F(zero), F(bytes));
CIMC_SCHEMA(Map);
CIMC_SCHEMA(Pool, F(maximum), F(y), F(x), F(row_divisors), F(col_divisors));
CIMC_SCHEMA(Taps, F(taps), F(index), F(weight), F(phase));
CIMC_SCHEMA(Resample, F(y), F(x), F(phases));
CIMC_SCHEMA(LayerParameters, F(input_zero), Field{"map", &T::reduction, {"pool", "resample"}},
            F(epilogue));

CIMC_SCHEMA(TileAxis, F(kernel), F(stride), F(dilation), F(inputs), F(gap), F(advance), F(behind));
CIMC_SCHEMA(Tile, F(y), F(x), F(groups), F(in_channels), F(out_channels), F(bias_rows));
CIMC_SCHEMA(SubOperator, F(layer), F(tile), F(rows), F(cols), F(in_channel), F(adc_range));
CIMC_SCHEMA(Seat, F(sub), F(array), F(row), F(col));
CIMC_SCHEMA(Preload, F(core), F(seat), F(src));

CIMC_SCHEMA(Binding, F(edge), F(address));
CIMC_SCHEMA(Constant, F(address), Bulk{"bytes", &T::bytes});
CIMC_SCHEMA(Segment, F(dram_bytes), Field{"input", &T::inputs}, Field{"output", &T::outputs},
            Field{"constant", &T::constants}, Apart{Field{"code", &T::queues}});
CIMC_SCHEMA(HostOp, F(node), F(op), F(reason));
CIMC_SCHEMA(HostWork, F(macs), F(operations), F(bytes), F(lower_bound));
CIMC_SCHEMA(HostStep, Bulk{"model", &T::model}, Field{"op", &T::ops}, F(work));

CIMC_SCHEMA(Fingerprint, F(computation), F(names));
CIMC_SCHEMA(DebugInfo::Layer, F(name), F(kind), F(mapping), F(sources), F(input), F(output),
            F(macs), F(weights), F(least_activations), F(tensor), F(quantization), F(source),
            F(source_channels));
CIMC_SCHEMA(DebugInfo::Group, F(stream), F(layers), F(stripes), F(strips), F(estimated_cycles));
CIMC_SCHEMA(DebugInfo::Piece, F(layer), F(box));
CIMC_SCHEMA(DebugInfo::Allocation, F(tensor), F(rows), F(addresses), F(pieces));
CIMC_SCHEMA(DebugInfo::LineBuffer, F(layer), F(rows), F(row_bytes));
CIMC_SCHEMA(DebugInfo::ConstantInput, F(name), F(shape), Bulk{"numbers", &T::numbers});
CIMC_SCHEMA(DebugInfo, F(model), F(fingerprint), Field{"constant_input", &T::constant_inputs},
            F(graph), Field{"layer", &T::layers}, Field{"group", &T::groups},
            Field{"piece", &T::pieces}, Field{"allocation", &T::allocations},
            Field{"line_buffer", &T::line_buffers}, F(host_macs), F(peak_sram),
            F(peak_weight_buffer), F(peak_local), F(peak_accumulators));

CIMC_SCHEMA(Program, F(target), F(batch), F(timing_only), F(steady), Field{"input", &T::inputs},
            Field{"output", &T::outputs}, F(preprocessing), Apart{Field{"layer", &T::layers}},
            Apart{Field{"sub", &T::sub_operators}}, Field{"preload", &T::preloads},
            Apart{F(prologue)}, Field{"segment", &T::steps, {"host"}}, F(debug), F(weight_bytes),
            Apart{Bulk{"weights", &T::weights}});

}  // namespace

void read_program(Archive& reader, Program& program) { describe(reader, program); }

void write_program(Archive& writer, const Program& program) {
  describe(writer, const_cast<Program&>(program));  // Nothing is assigned unless it changes.
}

}  // namespace cimc::inline machine
