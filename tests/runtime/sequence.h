#pragma once

// Builds small programs for the simulator's tests, and runs them on every Highway target.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <random>
#include <vector>

#include "machine/format/program.h"
#include "runtime/kernels/simd.h"
#include "runtime/simulator.h"
#include "runtime/verify/verifier.h"

// After runtime/kernels/simd.h.
#include <hwy/targets.h>

namespace cimc::simulation {

using Bytes = std::vector<uint8_t>;

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  /// Both ends are included.
  int64_t between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(engine_() % (most - least + 1));
  }
  bool one_in(int64_t n) { return between(1, n) == 1; }
  int64_t among(std::vector<int64_t> values) { return values[between(0, std::ssize(values) - 1)]; }

  template <class T>
  std::vector<T> list(int64_t count, int64_t least, int64_t most, double scale = 1) {
    std::vector<T> values(count);
    for (T& value : values) value = static_cast<T>(scale * between(least, most));
    return values;
  }

 private:
  std::mt19937_64 engine_;
};

/// A program of one segment whose instructions run one after another. The bytes of the input "x"
/// start at address 0 of the SRAM, and the output "y" is a range of the SRAM.
class Sequence {
 public:
  Sequence(Target target, int64_t input_bytes) : input_bytes_(input_bytes) {
    program.target = std::move(target);
    segment_.queues.resize(engine_count(program.target.cores.count));
    add(Unit::kFetch, Fetch{{.channels = input_bytes}});
  }

  void add(Unit unit, const Operation& operation, int64_t core = 0) {
    const EngineId engine = engine_id(unit, core);
    Queue& queue = segment_.queues[engine];
    queue.emplace_back(Instruction{operation, waits_});
    waits_ = {{engine, std::ssize(queue)}};
  }

  void finish(Range output) {
    add(Unit::kStore, Store{{.src = output.begin, .dst = input_bytes_, .channels = output.size()}});
    segment_.dram_bytes = input_bytes_ + output.size();
    segment_.inputs = {bytes_at("x", input_bytes_ / program.batch, 0)};
    segment_.outputs = {bytes_at("y", output.size() / program.batch, input_bytes_)};
    program.inputs = {segment_.inputs[0].edge.tensor};
    program.outputs = {segment_.outputs[0].edge.tensor};
    program.weight_bytes = std::ssize(program.weights);
    program.steps = {segment_};
    verify(program, "the test's program");
  }

  Program program;

 private:
  static Binding bytes_at(const std::string& name, int64_t count, int64_t address) {
    return {{{name, DType::kUint8, {count}}, {count}, {0}, {.cols = count}, {.scale = {1}}},
            address};
  }

  int64_t input_bytes_;
  Segment segment_;
  std::vector<Wait> waits_;
};

/// Gives each list of bytes as the input "x".
class ByteSamples : public Samples {
 public:
  explicit ByteSamples(std::vector<Bytes> inputs) : inputs_(std::move(inputs)) {}

  std::optional<Tensors> next() override {
    if (next_ == inputs_.size()) return std::nullopt;
    const Bytes& input = inputs_[next_++];
    Tensor tensor = Tensor::zeros(DType::kUint8, {std::ssize(input)});
    std::ranges::copy(input, tensor.as<uint8_t>().begin());
    return Tensors{{"x", tensor}};
  }
  std::optional<int64_t> count() const override { return std::ssize(inputs_); }

 private:
  std::vector<Bytes> inputs_;
  size_t next_ = 0;
};

inline Bytes bytes_of(const Tensor& tensor) {
  return {tensor.as<uint8_t>().begin(), tensor.as<uint8_t>().end()};
}

inline std::vector<int32_t> words_of(const Bytes& bytes) {
  std::vector<int32_t> words(bytes.size() / 4);
  std::memcpy(words.data(), bytes.data(), bytes.size());
  return words;
}

inline std::vector<Bytes> simulate(const Sequence& sequence, std::vector<Bytes> inputs,
                                   const SimulatorOptions& options = {}) {
  std::vector<Bytes> outputs;
  ByteSamples samples(std::move(inputs));
  Simulator(sequence.program, options).run(samples, [&](const SampleResult& result) {
    outputs.push_back(bytes_of(result.outputs.at("y")));
  });
  return outputs;
}

/// Calls `test` once for each instruction set that the kernels are built for and this CPU has.
inline void on_each_target(const std::function<void()>& test) {
  for (const int64_t target : kernel_targets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    test();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace cimc::simulation
