#pragma once

// All that a .cim file holds. The simulator sees nothing else.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "machine/isa/isa.h"
#include "machine/isa/tile.h"
#include "machine/target/target.h"
#include "support/arithmetic.h"
#include "support/data/preprocessing.h"
#include "support/fingerprint.h"

namespace cimc::inline machine {

/// A layer's entry in the parameter table.
struct LayerParameters {
  std::vector<uint8_t> input_zero;              // For each input channel.
  std::variant<Map, Pool, Resample> reduction;  // A layer on the arrays has Map.
  Epilogue epilogue;
};

/// A rectangle of a tile's matrix, small enough for one activation.
struct SubOperator {
  int64_t layer = 0;
  Tile tile;
  Range rows, cols;
  int64_t in_channel = 0;  // The tile's first channel in the layer's input.
  /// The column sum at the ADC's full scale, where one cell at its highest conductance and full
  /// drive gives 1. With 0 it is not calibrated, and follows from the cells.
  float adc_range = 0;
};

/// A sub-operator that is in the arrays from the start, on a target that is programmed once.
struct Preload {
  int64_t core = 0;
  Seat seat;
  int64_t src = 0;  // Where the tile's whole compact form starts in the program's weights.
};

/// A tensor in DRAM, dense. With a batch of N, N of them lie back to back.
struct Binding {
  Edge edge;
  int64_t address = 0;
};

struct Constant {
  int64_t address = 0;
  std::vector<uint8_t> bytes;
};

/// One stretch of accelerator work. It starts from an empty chip, but for the preloaded arrays
/// and what the prologue left.
struct Segment {
  int64_t dram_bytes = 0;
  std::vector<Binding> inputs, outputs;
  std::vector<Constant> constants;
  std::vector<Queue> queues;  // By engine.
};

/// For people and tools. Nothing here changes a value, a cycle or a joule.
struct DebugInfo {
  struct Layer {
    std::string name, kind;
    std::string mapping;            // In words; empty off the arrays.
    std::vector<int64_t> sources;   // The layers that it reads.
    Extent input, output;           // For one sample.
    int64_t macs = 0, weights = 0;  // For one sample.
    int64_t least_activations = 0;  // That any mapping needs, for one sample.
    std::string tensor;             // The output's name,
    Quantization quantization;      // its scales,
    std::optional<Edge> source;     // and its twin in the source model, as in the graph IR.
    std::vector<int32_t> source_channels;
  };
  struct Group {
    bool stream = false;  // Otherwise ping-pong.
    Range layers;
    int64_t stripes = 1, strips = 1;
    int64_t estimated_cycles = 0;  // By the compiler's cost model.
  };
  /// A layer's work on one split range of its output.
  struct Piece {
    int64_t layer = 0;
    Box box;
  };
  /// Rows of a tensor, or partial sums, in the SRAM.
  struct Allocation {
    std::string tensor;
    Range rows, addresses, pieces;
  };
  /// A tensor that is made and used up within a stream group.
  struct LineBuffer {
    int64_t layer = 0;  // That makes it.
    int64_t rows = 0, row_bytes = 0;
  };

  /// An input of the source model that was compiled as a constant.
  struct ConstantInput {
    std::string name;
    Shape shape;          // If the user gave one.
    std::string numbers;  // Float64s: one for all its elements, or one for each.
  };

  std::string model;
  Fingerprint fingerprint;    // Of that model.
  std::string graph;          // The quantized graph, printed.
  std::vector<Layer> layers;  // In step with the parameter table.
  std::vector<Group> groups;
  std::vector<Piece> pieces;
  std::vector<Allocation> allocations;
  std::vector<LineBuffer> line_buffers;
  int64_t host_macs = 0;
  /// The most bytes (for accumulators, words) that hold live data at once.
  int64_t peak_sram = 0, peak_weight_buffer = 0, peak_local = 0, peak_accumulators = 0;
  std::vector<ConstantInput> constant_inputs;
};

struct Program {
  Target target;
  int64_t batch = 1;  // Runs of the source model in one run of the program.
  bool timing_only = false;
  bool steady = false;  // Its figures are those of a further run, after the prologue and a first.
  std::vector<TensorInfo> inputs, outputs;
  Preprocessing preprocessing;

  std::vector<LayerParameters> layers;
  std::vector<SubOperator> sub_operators;
  int64_t weight_bytes = 0;
  std::vector<int8_t> weights;  // `weight_bytes` of them, or none if it is for timing only.
  std::vector<Preload> preloads;
  /// By engine: Loads and Writes that run once, with semaphores of their own. What they leave on
  /// the chip is there at the start of every segment, unless any segment overwrites it.
  std::vector<Queue> prologue;
  std::vector<std::variant<Segment, HostStep>> steps;  // They pass tensors by name.
  DebugInfo debug;
};

/// The segments among a program's steps, in order.
std::vector<const Segment*> segments_of(const Program& program);

std::string encode_program(const Program& program);
Program decode_program(std::string_view bytes, std::string_view where);

/// Completes a file that lacks only its checksum: sets the size in the header, and appends the sum.
void seal_program(std::string& bytes);

/// The size of the instructions in the program's image.
int64_t code_bytes(const Program& program);

/// The size of a layer's tables in the image, and of one sub-operator's entry without its tile.
int64_t table_bytes(const LayerParameters& layer);
inline constexpr int64_t kSubOperatorBytes = 24;

}  // namespace cimc::inline machine
