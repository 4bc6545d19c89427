#include "tools/stats/model_batch.h"

#include <algorithm>

namespace cimc::inline tools {
namespace {

bool is_recurrent(const Program& program) {
  const auto recurs = [](const HostOp& host) {
    return host.op.ends_with("LSTM") || host.op == "GRU" || host.op == "RNN";
  };
  return std::ranges::any_of(program.steps, [&](const auto& step) {
    const auto* host = std::get_if<HostStep>(&step);
    return host != nullptr && std::ranges::any_of(host->ops, recurs);
  });
}

/// Whether the first layer reads one image with this many channels.
bool starts_with_channels(const Program& program, int64_t channels) {
  if (program.debug.layers.empty()) return false;
  const Extent& input = program.debug.layers[0].input;
  return input.images == 1 && input.channels == channels && input.rows != channels;
}

}  // namespace

// ONNX does not mark a batch axis. It is the first axis of the main input, if that comes out again.
int64_t model_batch(const Program& program) {
  const auto main = std::ranges::max_element(
      program.inputs, {}, [](const TensorInfo& input) { return element_count(input.shape); });
  if (main == program.inputs.end() || main->shape.size() < 2 || main->shape[0] < 2) return 1;
  const int64_t size = main->shape[0];
  const auto keeps = [&](const TensorInfo& output) {
    return !output.shape.empty() && (output.shape[0] < 0 || output.shape[0] == size);
  };
  if (std::ranges::none_of(program.outputs, keeps)) return 1;
  if (main->shape.size() != 3) return size;
  // Three axes may also be [channels, rows, columns], or a recurrence's [time, batch, features].
  const auto sums_up = [&](const TensorInfo& output) {
    return keeps(output) && output.shape.size() < 3;
  };
  if (is_recurrent(program)) return std::ranges::any_of(program.outputs, sums_up) ? size : 1;
  return starts_with_channels(program, size) ? 1 : size;
}

}  // namespace cimc::inline tools
