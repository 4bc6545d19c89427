// The one definition of each instruction. The order of the instructions and of their fields is part
// of the file format.

#include "machine/isa/opcodes.h"

#include <utility>

#include "machine/isa/limits.h"
#include "support/error.h"

namespace cimc::inline machine {
namespace {

constexpr int64_t kSigned = -kMaxNumber;

template <class Op>
struct Field {
  std::string_view name;
  int64_t Op::* member;
  int64_t least;
  std::string_view meaning;
};

template <class Op>
struct Definition {
  Opcode opcode;
  std::vector<int64_t Op::*> members;

  Definition(std::string_view mnemonic, Unit unit, std::string_view summary)
      : opcode{mnemonic, summary, unit} {}

  template <class Part, size_t kCount>
  Definition& with(const Field<Part> (&fields)[kCount], std::string_view family = "") {
    for (const Field<Part>& field : fields) {
      members.push_back(field.member);
      opcode.fields.push_back({field.name, field.meaning, family, field.least, Op{}.*field.member});
    }
    return *this;
  }
};

// clang-format off
constexpr Field<Transfer> kTransfer[] = {
    {"src", &Transfer::src, 0, "First byte read"},
    {"dst", &Transfer::dst, 0, "First byte written"},
    {"rows", &Transfer::rows, 1, "Rows copied"},
    {"cols", &Transfer::cols, 1, "Columns in each row"},
    {"channels", &Transfer::channels, 1, "Bytes in each column"},
    {"src_row", &Transfer::src_row, 0, "Source stride between rows"},
    {"src_col", &Transfer::src_col, 0, "Source stride between columns"},
    {"src_channel", &Transfer::src_channel, 0, "Source stride between channels"},
    {"dst_row", &Transfer::dst_row, 0, "Destination stride between rows"},
    {"dst_col", &Transfer::dst_col, 0, "Destination stride between columns"},
};
constexpr Field<Load> kLoad[] = {
    {"src", &Load::src, 0, "First byte in the program's weights"},
    {"dst", &Load::dst, 0, "First byte in the weight buffer"},
    {"bytes", &Load::bytes, 0, "Bytes copied"},
};
constexpr Field<Seat> kSeat[] = {
    {"sub", &Seat::sub, 0, "Sub-operator in the parameter table"},
    {"array", &Seat::array, 0, "Array of the core"},
    {"row", &Seat::row, 0, "Array row of the sub-operator's first cell"},
    {"col", &Seat::col, 0, "Array column of that cell"},
};
constexpr Field<Write> kWrite[] = {
    {"src", &Write::src, 0, "Where the weight buffer holds the first compact byte that these rows need"},
    {"first", &Write::first, 0, "First of the sub-operator's rows that is written"},
    {"rows", &Write::rows, 1, "Rows written"},
};
constexpr Field<Mac> kMac[] = {
    {"src", &Mac::src, 0, "Dense block of inputs in the local buffer"},
    {"dst", &Mac::dst, 0, "Dense block of outputs in the accumulators"},
    {"rows", &Mac::rows, 1, "Rows of outputs"},
    {"cols", &Mac::cols, 1, "Columns of outputs"},
    {"in_rows", &Mac::in_rows, 0, "Rows of inputs"},
    {"in_cols", &Mac::in_cols, 0, "Columns of inputs"},
    {"pad_top", &Mac::pad_top, 0, "Rows from the first output's first tap down to the block"},
    {"pad_left", &Mac::pad_left, 0, "Columns from that tap to the block"},
};
constexpr Field<Finish> kFinish[] = {
    {"layer", &Finish::layer, 0, "Layer in the parameter table"},
    {"dst", &Finish::dst, 0, "First result in the SRAM"},
    {"rows", &Finish::rows, 1, "Rows of results"},
    {"cols", &Finish::cols, 1, "Columns of results"},
    {"channels", &Finish::channels, 1, "Channels of results"},
    {"dst_row", &Finish::dst_row, 0, "Stride between rows of results"},
    {"dst_col", &Finish::dst_col, 0, "Stride between columns of results"},
    {"image", &Finish::image, 0, "The first result's image in the layer's output"},
    {"top", &Finish::top, 0, "Its row"},
    {"left", &Finish::left, 0, "Its column"},
    {"channel", &Finish::channel, 0, "Its channel"},
    {"operand", &Finish::operand, 0, "The epilogue's second operand in the local buffer"},
    {"operand_row", &Finish::operand_row, 0, "Stride between its rows"},
    {"operand_col", &Finish::operand_col, 0, "Stride between its columns"},
    {"partials", &Finish::partials, 0, "Dense int32 blocks in the SRAM that join the sums"},
    {"partial", &Finish::partial, 0, "First of those blocks"},
    {"partial_stride", &Finish::partial_stride, 0, "Stride between them"},
    {"spill", &Finish::spill, 0, "1 skips the epilogue and stores the int32 sums"},
};
constexpr Field<Drain> kDrain[] = {
    {"src", &Drain::src, 0, "Dense block of accumulators"},
};
constexpr Field<Reduce> kReduce[] = {
    {"src", &Reduce::src, 0, "Dense block of inputs in the local buffer"},
    {"in_rows", &Reduce::in_rows, 0, "Rows of inputs"},
    {"in_cols", &Reduce::in_cols, 0, "Columns of inputs"},
    {"pad_top", &Reduce::pad_top, kSigned, "Rows from the first window's first tap down to the block"},
    {"pad_left", &Reduce::pad_left, kSigned, "Columns from that tap to the block"},
    {"kernel_rows", &Reduce::kernel_rows, 1, "Rows of taps in a window"},
    {"kernel_cols", &Reduce::kernel_cols, 1, "Columns of taps in a window"},
};
constexpr Field<Sample> kSample[] = {
    {"src", &Sample::src, 0, "Block [rows][columns][phases][channels] in the local buffer"},
    {"in_rows", &Sample::in_rows, 1, "Rows of inputs"},
    {"in_cols", &Sample::in_cols, 1, "Columns of inputs"},
    {"in_top", &Sample::in_top, 0, "The block's first row in the layer's input"},
    {"in_left", &Sample::in_left, 0, "Its first column"},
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
const Definition<Op>& definition(const Op& op) {
  static const Definition<Op> kDefinition = [&] {
    const Definition<Op> made = define(op);
    ensure(made.members.size() * sizeof(int64_t) == sizeof(Op) && sizeof(Op) <= sizeof(Numbers),
           "an instruction's table must list all its fields");
    return made;
  }();
  return kDefinition;
}

constexpr auto kUsualOperations = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
  return std::array{Operation(std::in_place_index<kIndex>)...};
}(std::make_index_sequence<kOpcodeCount>());

}  // namespace

std::span<const Opcode, kOpcodeCount> opcodes() {
  static const auto kOpcodes = [] {
    std::array<Opcode, kOpcodeCount> all;
    for (const Operation& usual : kUsualOperations) {
      all[usual.index()] = std::visit([](const auto& op) { return definition(op).opcode; }, usual);
    }
    return all;
  }();
  return kOpcodes;
}

Numbers numbers_of(const Operation& operation) {
  Numbers numbers{};
  std::visit(
      [number = numbers.begin()](const auto& op) mutable {
        for (const auto member : definition(op).members) *number++ = op.*member;
      },
      operation);
  return numbers;
}

Numbers usual_numbers(size_t opcode) { return numbers_of(kUsualOperations.at(opcode)); }

Operation make_operation(size_t opcode, const Numbers& numbers) {
  Operation operation = kUsualOperations.at(opcode);
  std::visit(
      [number = numbers.begin()](auto& op) mutable {
        for (const auto member : definition(op).members) op.*member = *number++;
      },
      operation);
  return operation;
}

}  // namespace cimc::inline machine
