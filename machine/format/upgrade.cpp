// Format 1 stored fields by position alone, and code as differences in flat loops. This file is
// all that knows it. Its layout is frozen: later members keep their defaults.

#include "machine/format/upgrade.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>
#include <type_traits>
#include <utility>

#include "machine/isa/opcodes.h"

namespace cimc::inline machine {
namespace {

constexpr size_t kOpcodes = 9;
constexpr int64_t kMostInstructions = 1 << 22;

/// Today's index of each field that an opcode had.
std::vector<int32_t> fields_of(size_t opcode) {
  const std::string transfer =
      "src dst rows cols channels src_row src_col src_channel dst_row dst_col";
  const std::string finish =
      " layer dst rows cols channels dst_row dst_col image top left channel operand operand_row "
      "operand_col partials partial partial_stride spill";
  const std::array<std::string, kOpcodes> names{
      transfer,
      "src dst bytes",
      transfer,
      transfer,
      "sub array row col src first rows",
      "sub array row col src dst rows cols in_rows in_cols pad_top pad_left",
      "src" + finish,
      "src in_rows in_cols pad_top pad_left kernel_rows kernel_cols" + finish,
      "src in_rows in_cols in_top in_left" + finish};
  std::vector<int32_t> fields;
  for (const auto name : std::views::split(names[opcode], ' ')) {
    fields.push_back(field_index(opcode, std::string_view(name)));
  }
  return fields;
}

/// Differences wrap around, so that no file can cause an overflow.
int64_t wrapping_add(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}

/// Numbers are stored as changes since the queue's last instruction of the same opcode.
class QueueReader {
 public:
  QueueReader(ByteReader in, int64_t& budget) : in_(in), budget_(budget) {
    for (size_t opcode = 0; opcode < last_.size(); ++opcode) last_[opcode] = usual_numbers(opcode);
  }

  Queue read() {
    Queue queue;
    while (in_.left() > 0) {
      const auto count = static_cast<int64_t>(in_.get_unsigned());
      const auto length = static_cast<int64_t>(in_.get_count(2));
      if (count < 1 || length < 1) in_.refuse("a loop is empty");
      if (count > budget_ / length) in_.refuse("it has too many instructions");
      budget_ -= count * length;
      Queue& body = count == 1 ? queue : std::get<Loop>(queue.emplace_back(Loop{count})).body;
      for (int64_t i = 0; i < length; ++i) {
        Instruction instruction = read_instruction();
        if (count > 1) read_steps(instruction);
        body.emplace_back(std::move(instruction));
      }
    }
    return queue;
  }

 private:
  Instruction read_instruction() {
    const uint64_t head = in_.get_unsigned(), opcode = head % 16, waits = head / 16;
    if (opcode >= kOpcodes) in_.refuse("an opcode is unknown");
    if (waits > in_.left()) in_.refuse("it ends within an instruction");
    Instruction instruction;
    for (EngineId engine = 0; instruction.waits.size() < waits;) {
      engine = instruction.waits.emplace_back(read_wait(engine)).engine;
    }
    read_changes(opcode, [&](int32_t number, int64_t change) {
      int64_t& value = number == kPieceNumber ? piece_ : last_[opcode][number];
      value = wrapping_add(value, change);
    });
    instruction.operation = make_operation(opcode, last_[opcode]);
    instruction.piece = piece_;
    return instruction;
  }

  /// A count is 1 or 2 more than the last on its engine, the last on any core's, or a change.
  Wait read_wait(EngineId previous) {
    const uint64_t head = in_.get_unsigned(), kind = head % 4;
    const EngineId engine = previous + unzigzag(head / 4);
    if (engine < 0 || engine >= engine_count(kMaxCores)) in_.refuse("a wait names no engine");
    if (engine >= std::ssize(by_engine_)) by_engine_.resize(engine + 1);
    int64_t& on_engine = by_engine_[engine];
    int64_t& on_unit = by_unit_[static_cast<size_t>(unit_of(engine))];
    on_unit =
        kind == 2 ? on_unit : wrapping_add(on_engine, kind == 3 ? in_.get_signed() : kind + 1);
    return {engine, on_engine = on_unit};
  }

  void read_steps(Instruction& instruction) {
    const auto add = [&](int32_t number, int64_t by) {
      if (by != 0) instruction.steps.push_back({0, number, by});
    };
    for (int32_t i = 0; i < std::ssize(instruction.waits); ++i) {
      add(kFirstWaitNumber + i, in_.get_signed());
    }
    read_changes(instruction.operation.index(), add);
    std::ranges::sort(instruction.steps);
  }

  /// A mask, whose bit 0 stands for the piece, then a number for each bit that is set.
  void read_changes(size_t opcode, auto take) {
    std::vector<int32_t>& fields = fields_[opcode];
    if (fields.empty()) fields = fields_of(opcode);
    uint64_t mask = in_.get_unsigned();
    if (mask >> 1 >> fields.size() != 0) in_.refuse("a field is unknown");
    for (; mask != 0; mask &= mask - 1) {
      const int bit = std::countr_zero(mask);
      take(bit == 0 ? kPieceNumber : fields[bit - 1], in_.get_signed());
    }
  }

  ByteReader in_;
  int64_t& budget_;
  std::array<Numbers, kOpcodes> last_;
  std::array<std::vector<int32_t>, kOpcodes> fields_;
  int64_t piece_ = 0;
  std::vector<int64_t> by_engine_;
  std::array<int64_t, 7> by_unit_{};
};

/// Format 1 took all images at 8 bits, and ignored the scale for an integer input's plain pixels.
void upgrade_pixel_scale(Preprocessing& how, const std::vector<TensorInfo>& inputs) {
  const bool plain =
      !inputs.empty() && !is_float(inputs[0].type) && how.mean.empty() && how.deviation.empty();
  if (plain || how.scale == 1.0F / 255) how.scale = 0;
}

class ProgramReader {
 public:
  explicit ProgramReader(ByteReader in) : in_(in) {}

  Program read() {
    Program p;
    p.target = parse_target(in_.take(in_.get_count()), fmt::format("{}'s target", in_.where()));
    engines_ = engine_count(p.target.cores.count);
    all(p.batch, p.timing_only, p.inputs, p.outputs, p.preprocessing, p.layers, p.sub_operators,
        p.preloads, p.steps, p.debug, p.weight_bytes, p.weights);
    if (in_.left() > 0) in_.refuse("bytes follow its last field");
    upgrade_pixel_scale(p.preprocessing, p.inputs);
    return p;
  }

 private:
  void all(auto&... values) { (get(values), ...); }

  void get(Range& r) { all(r.begin, r.end); }
  void get(Box& b) { all(b.rows, b.cols, b.channels); }
  void get(Extent& e) { all(e.images, e.rows, e.cols, e.channels); }
  void get(Window& w) { all(w.kernel, w.stride, w.dilation, w.pad_before); }
  void get(TensorInfo& t) { all(t.name, t.type, t.shape); }
  void get(Preprocessing& p) { all(p.resize, p.crop, p.bgr, p.scale, p.mean, p.deviation); }
  void get(Quantization& q) { all(q.scale, q.zero, q.origin); }
  void get(Edge& e) { all(e.tensor, e.view, e.order, e.extent, e.quantization, e.bytes); }

  void get(Epilogue& e) {
    all(e.bias, e.scale, e.shift, e.combine, e.operand_zero, e.operand_scale, e.operand_shift,
        e.slope, e.low, e.high, e.table, e.table_zero, e.table_scale, e.zero, e.bytes);
  }
  void get(Map&) {}
  void get(Pool& p) { all(p.maximum, p.y, p.x, p.row_divisors, p.col_divisors); }
  void get(Taps& t) { all(t.taps, t.index, t.weight, t.phase); }
  void get(Resample& r) { all(r.y, r.x, r.phases); }
  void get(LayerParameters& l) {
    get(l.input_zero);
    if (below(2) == 1) get_one_of<Map, Pool, Resample>(l.reduction);
    get(l.epilogue);
  }

  void get(TileAxis& a) {
    all(a.kernel, a.stride, a.dilation, a.inputs, a.gap, a.advance, a.behind);
  }
  void get(Tile& t) { all(t.y, t.x, t.groups, t.in_channels, t.out_channels, t.bias_rows); }
  void get(SubOperator& s) { all(s.layer, s.tile, s.rows, s.cols, s.in_channel, s.adc_range); }
  void get(Preload& p) { all(p.core, p.seat.sub, p.seat.array, p.seat.row, p.seat.col, p.src); }

  void get(Binding& b) { all(b.edge, b.address); }
  void get(Constant& c) { all(c.address, c.bytes); }
  void get(Segment& s) { all(s.dram_bytes, s.inputs, s.outputs, s.constants, s.queues); }
  void get(HostOp& o) { all(o.node, o.op, o.reason); }
  void get(HostStep& h) { all(h.model, h.ops); }
  void get(decltype(Program::steps)::value_type& step) { get_one_of<Segment, HostStep>(step); }

  void get(DebugInfo::Layer& l) {
    all(l.name, l.kind, l.mapping, l.sources, l.input, l.output, l.macs, l.weights,
        l.least_activations, l.tensor, l.quantization);
    if (below(2) == 1) get(l.source.emplace());
    get(l.source_channels);
  }
  void get(DebugInfo::Group& g) {
    all(g.stream, g.layers, g.stripes, g.strips, g.estimated_cycles);
  }
  void get(DebugInfo::Piece& p) { all(p.layer, p.box); }
  void get(DebugInfo::Allocation& a) { all(a.tensor, a.rows, a.addresses, a.pieces); }
  void get(DebugInfo::LineBuffer& b) { all(b.layer, b.rows, b.row_bytes); }
  void get(DebugInfo& d) {
    all(d.model, d.fingerprint.computation, d.fingerprint.names, d.graph, d.layers, d.groups,
        d.pieces, d.allocations, d.line_buffers, d.host_macs, d.peak_sram, d.peak_weight_buffer,
        d.peak_local, d.peak_accumulators);
  }

  void get(std::vector<Queue>& queues) {
    const size_t used = in_.get_count();
    if (used > engines_) in_.refuse("it has code for engines that its target lacks");
    queues.resize(engines_);
    for (size_t engine = 0; engine < used; ++engine) {
      queues[engine] = QueueReader(in_.part(in_.get_count()), instruction_budget_).read();
    }
  }

  template <std::integral T>
  void get(T& value) {
    const int64_t wide = in_.get_signed();
    if (wide >> (8 * sizeof(T) - 1) != wide >> 63) out_of_range();
    value = static_cast<T>(wide);
  }
  void get(float& value) { value = in_.get_fixed<float>(); }
  void get(bool& value) { value = below(2) == 1; }
  void get(Combine& value) { value = static_cast<Combine>(below(6)); }
  void get(DType& value) {
    const uint64_t number = below(14);  // ONNX's, without "undefined" and "string".
    if (number == 0 || number == 8) out_of_range();
    value = static_cast<DType>(number);
  }
  void get(std::string& text) { in_.get_array(text, in_.get_count()); }

  template <class T>
  void get(std::vector<T>& values) {
    if constexpr (std::is_arithmetic_v<T>) {
      in_.get_array(values, in_.get_count(sizeof(T)));
    } else {
      for (size_t left = in_.get_count(); left > 0; --left) get(values.emplace_back());
    }
  }

  template <class... Kinds>
  void get_one_of(auto& variant) {
    uint64_t kind = below(sizeof...(Kinds));
    ((kind-- == 0 ? get(variant.template emplace<Kinds>()) : void()), ...);
  }

  uint64_t below(uint64_t end) {
    const uint64_t value = in_.get_unsigned();
    if (value >= end) out_of_range();
    return value;
  }
  [[noreturn]] void out_of_range() const { in_.refuse("a value is out of range"); }

  ByteReader in_;
  size_t engines_ = 0;
  int64_t instruction_budget_ = kMostInstructions;
};

}  // namespace

Program upgrade_format_1(ByteReader in) { return ProgramReader(in).read(); }

}  // namespace cimc::inline machine
