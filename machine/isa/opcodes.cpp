// The one definition of each instruction. The order of the instructions and the registers of their
// fields are part of the image: a new field takes a register that its engine does not use yet.

#include "machine/isa/opcodes.h"

#include <algorithm>
#include <utility>

#include "machine/isa/limits.h"
#include "support/error.h"

namespace cimc::inline machine {
namespace {

constexpr int64_t kSigned = -kMaxNumber;

template <class Op>
struct Field {
  int32_t reg;
  std::string_view name;
  int64_t Op::* member;
  int64_t least;
  std::string_view meaning;
};

template <class Op>
struct Definition {
  Opcode opcode;

  Definition(std::string_view mnemonic, Unit unit, std::string_view summary)
      : opcode{mnemonic, summary, unit} {}

  template <class Part, size_t kCount>
  Definition& with(const Field<Part> (&fields)[kCount], std::string_view family = "") {
    const Op usual;
    for (const Field<Part>& field : fields) {
      const int64_t& member = usual.*field.member;
      const auto offset =
          reinterpret_cast<const char*>(&member) - reinterpret_cast<const char*>(&usual);
      opcode.fields.push_back({field.name, field.meaning, family, field.least, member, field.reg,
                               static_cast<int32_t>(offset / sizeof member)});
    }
    return *this;
  }
};

// clang-format off
constexpr Field<Transfer> kTransfer[] = {
    {0, "src", &Transfer::src, 0, "First byte read"},
    {1, "dst", &Transfer::dst, 0, "First byte written"},
    {2, "rows", &Transfer::rows, 1, "Rows copied"},
    {3, "cols", &Transfer::cols, 1, "Columns in each row"},
    {4, "channels", &Transfer::channels, 1, "Bytes in each column"},
    {5, "src_row", &Transfer::src_row, 0, "Source stride between rows"},
    {6, "src_col", &Transfer::src_col, 0, "Source stride between columns"},
    {7, "src_channel", &Transfer::src_channel, 0, "Source stride between channels"},
    {8, "dst_row", &Transfer::dst_row, 0, "Destination stride between rows"},
    {9, "dst_col", &Transfer::dst_col, 0, "Destination stride between columns"},
};
constexpr Field<Load> kLoad[] = {
    {0, "src", &Load::src, 0, "First byte in the program's weights"},
    {1, "dst", &Load::dst, 0, "First byte in the weight buffer"},
    {2, "bytes", &Load::bytes, 0, "Bytes copied"},
};
constexpr Field<Seat> kSeat[] = {
    {0, "sub", &Seat::sub, 0, "Sub-operator in the parameter table"},
    {1, "array", &Seat::array, 0, "Array of the core"},
    {2, "row", &Seat::row, 0, "Array row of the sub-operator's first cell"},
    {3, "col", &Seat::col, 0, "Array column of that cell"},
};
constexpr Field<Write> kWrite[] = {
    {4, "src", &Write::src, 0, "Where the weight buffer holds the first compact byte that these rows need"},
    {5, "first", &Write::first, 0, "First of the sub-operator's rows that is written"},
    {6, "rows", &Write::rows, 1, "Rows written"},
};
constexpr Field<Mac> kMac[] = {
    {4, "src", &Mac::src, 0, "Dense block of inputs in the local buffer"},
    {5, "dst", &Mac::dst, 0, "Dense block of outputs in the accumulators"},
    {6, "rows", &Mac::rows, 1, "Rows of outputs"},
    {7, "cols", &Mac::cols, 1, "Columns of outputs"},
    {8, "in_rows", &Mac::in_rows, 0, "Rows of inputs"},
    {9, "in_cols", &Mac::in_cols, 0, "Columns of inputs"},
    {10, "pad_top", &Mac::pad_top, 0, "Rows from the first output's first tap down to the block"},
    {11, "pad_left", &Mac::pad_left, 0, "Columns from that tap to the block"},
};
constexpr Field<Finish> kFinish[] = {
    {0, "layer", &Finish::layer, 0, "Layer in the parameter table"},
    {1, "dst", &Finish::dst, 0, "First result in the SRAM"},
    {2, "rows", &Finish::rows, 1, "Rows of results"},
    {3, "cols", &Finish::cols, 1, "Columns of results"},
    {4, "channels", &Finish::channels, 1, "Channels of results"},
    {5, "dst_row", &Finish::dst_row, 0, "Stride between rows of results"},
    {6, "dst_col", &Finish::dst_col, 0, "Stride between columns of results"},
    {7, "image", &Finish::image, 0, "The first result's image in the layer's output"},
    {8, "top", &Finish::top, 0, "Its row"},
    {9, "left", &Finish::left, 0, "Its column"},
    {10, "channel", &Finish::channel, 0, "Its channel"},
    {11, "operand", &Finish::operand, 0, "The epilogue's second operand in the local buffer"},
    {12, "operand_row", &Finish::operand_row, 0, "Stride between its rows"},
    {13, "operand_col", &Finish::operand_col, 0, "Stride between its columns"},
    {14, "partials", &Finish::partials, 0, "Dense int32 blocks in the SRAM that join the sums"},
    {15, "partial", &Finish::partial, 0, "First of those blocks"},
    {16, "partial_stride", &Finish::partial_stride, 0, "Stride between them"},
    {17, "spill", &Finish::spill, 0, "1 skips the epilogue and stores the int32 sums"},
    {18, "row_step", &Finish::row_step, 1, "Rows of the layer's output from one row of results to the next"},
    {19, "col_step", &Finish::col_step, 1, "The same for columns"},
};
constexpr Field<Drain> kDrain[] = {
    {20, "src", &Drain::src, 0, "Dense block of accumulators"},
};
constexpr Field<Reduce> kReduce[] = {
    {20, "src", &Reduce::src, 0, "Dense block of inputs in the local buffer"},
    {21, "in_rows", &Reduce::in_rows, 0, "Rows of inputs"},
    {22, "in_cols", &Reduce::in_cols, 0, "Columns of inputs"},
    {23, "pad_top", &Reduce::pad_top, kSigned, "Rows from the first window's first tap down to the block"},
    {24, "pad_left", &Reduce::pad_left, kSigned, "Columns from that tap to the block"},
    {25, "kernel_rows", &Reduce::kernel_rows, 1, "Rows of taps in a window"},
    {26, "kernel_cols", &Reduce::kernel_cols, 1, "Columns of taps in a window"},
};
constexpr Field<Sample> kSample[] = {
    {20, "src", &Sample::src, 0, "Block [rows][columns][phases][channels] in the local buffer"},
    {21, "in_rows", &Sample::in_rows, 1, "Rows of inputs"},
    {22, "in_cols", &Sample::in_cols, 1, "Columns of inputs"},
    {27, "in_top", &Sample::in_top, 0, "The block's first row in the layer's input"},
    {28, "in_left", &Sample::in_left, 0, "Its first column"},
};

auto define(const Fetch&) {
  return Definition<Fetch>("fetch", Unit::kFetch, "Copies features from DRAM to the SRAM").with(kTransfer, "transfer");
}
auto define(const Load&) {
  return Definition<Load>("load", Unit::kLoad, "Copies weights from DRAM to the weight buffer").with(kLoad);
}
auto define(const Store&) {
  return Definition<Store>("store", Unit::kStore, "Copies features from the SRAM to DRAM").with(kTransfer, "transfer");
}
auto define(const Feed&) {
  return Definition<Feed>("feed", Unit::kFeed, "Copies features from the SRAM to the local buffer").with(kTransfer, "transfer");
}
auto define(const Write&) {
  return Definition<Write>("write", Unit::kWrite, "Writes rows of a sub-operator into an array").with(kSeat, "seat").with(kWrite);
}
auto define(const Mac&) {
  return Definition<Mac>("mac", Unit::kArray, "Sweeps a sub-operator over a block, and adds to the accumulators").with(kSeat, "seat").with(kMac);
}
auto define(const Drain&) {
  return Definition<Drain>("drain", Unit::kVector, "Finishes sums from the accumulators, and clears them").with(kDrain).with(kFinish, "finish");
}
auto define(const Reduce&) {
  return Definition<Reduce>("reduce", Unit::kVector, "Finishes sums or maxima of windows over the local buffer").with(kReduce).with(kFinish, "finish");
}
auto define(const Sample&) {
  return Definition<Sample>("sample", Unit::kVector, "Finishes sums through the layer's resampling taps").with(kSample).with(kFinish, "finish");
}
// clang-format on

template <class Op>
Opcode checked_opcode(const Op& op) {
  static_assert(sizeof(Op) <= sizeof(Numbers), "raise kMaxFields");
  Opcode opcode = define(op).opcode;
  ensure(opcode.fields.size() * sizeof(int64_t) == sizeof(Op),
         "an instruction's table must list all its fields");
  return opcode;
}

constexpr auto kUsualOperations = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
  return std::array{Operation(std::in_place_index<kIndex>)...};
}(std::make_index_sequence<kOpcodeCount>());

}  // namespace

std::span<const Opcode, kOpcodeCount> opcodes() {
  static const auto kOpcodes = [] {
    std::array<Opcode, kOpcodeCount> all;
    for (const Operation& usual : kUsualOperations) {
      all[usual.index()] = std::visit([](const auto& op) { return checked_opcode(op); }, usual);
    }
    return all;
  }();
  return kOpcodes;
}

Numbers numbers_of(const Operation& operation) {
  const FieldView view(const_cast<Operation&>(operation));  // It is only read.
  Numbers numbers{};
  const auto count = static_cast<int32_t>(opcode_of(operation).fields.size());
  for (int32_t field = 0; field < count; ++field) numbers[field] = view.get(field);
  return numbers;
}

Numbers usual_numbers(size_t opcode) { return numbers_of(kUsualOperations.at(opcode)); }

Operation make_operation(size_t opcode, const Numbers& numbers) {
  Operation operation = kUsualOperations.at(opcode);
  const FieldView view(operation);
  const auto count = static_cast<int32_t>(opcodes()[opcode].fields.size());
  for (int32_t field = 0; field < count; ++field) view.set(field, numbers[field]);
  return operation;
}

int32_t field_index(size_t opcode, std::string_view name) {
  const std::vector<FieldInfo>& fields = opcodes()[opcode].fields;
  const auto found = std::ranges::find(fields, name, &FieldInfo::name);
  ensure(found != fields.end(), "an instruction has no field of that name");
  return static_cast<int32_t>(found - fields.begin());
}

}  // namespace cimc::inline machine
