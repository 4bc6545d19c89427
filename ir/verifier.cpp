#include "ir/verifier.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "support/error.h"

namespace cimc::inline ir {

void GraphChecks::require(bool holds, std::string_view breach) const {
  if (!holds) internal_error(fmt::format("after {}, '{}': {}", after_pass, subject, breach));
}

void GraphChecks::check_quantization(const Quantization& quantization, int64_t channels) const {
  require_size(quantization.scale, channels, "its scales do not match its channels");
  require_size(quantization.origin, channels, "its origins do not match its channels");
  require(quantization.origin.empty() || quantization.zero == 0, "it has origins and a zero point");
  const auto is_scale = [](float scale) { return scale > 0 && std::isfinite(scale); };
  require(timing_only || std::ranges::all_of(quantization.scale, is_scale),
          "a scale is not a positive number");
}

void GraphChecks::check_edge(const Edge& edge, const Extent& held) const {
  require(edge.extent == held && element_count(edge.view) == held.size() &&
              element_count(edge.tensor.shape) == held.size(),
          "its edge has another size than its value");
  require(std::ranges::is_permutation(edge.order, std::views::iota(0Z, std::ssize(edge.view))),
          "its edge's order is no permutation");
}

void GraphChecks::check_edge(const Edge& edge, const Quantization& held, int32_t bytes) const {
  const Quantization& own = edge.quantization;
  require(edge.bytes == bytes && own.zero == held.zero && own.scale == held.scale &&
              own.origin == held.origin,
          "its edge is quantized unlike its value");
}

void GraphChecks::check_part(const Part& part, const Extent& held, const Operand& operand,
                             int64_t images) const {
  require(part.count > 0 && part.first >= 0 && part.step >= 0 &&
              part.first + (part.count - 1) * part.step < held.channels,
          "it reads channels that do not exist");
  require((held.rows == operand.rows || held.rows == 1) &&
              (held.cols == operand.cols || held.cols == 1) &&
              (held.images == images || held.images == 1),
          "a part does not broadcast to its operand");
}

void GraphChecks::check_window(const Window& window) const {
  require(std::min({window.kernel, window.stride, window.dilation}) > 0, "its window is invalid");
  require(window.pad_before >= 0, "its padding is negative");
}

void GraphChecks::check_taps(const Taps& taps, int64_t inputs, int64_t outputs) const {
  require(std::ssize(taps.index) == outputs * taps.taps && taps.weight.size() == taps.index.size(),
          "its taps do not match its output");
  require_size(taps.phase, outputs, "its phases do not match its output");
  require(std::ranges::min(taps.index) >= 0 && std::ranges::max(taps.index) < inputs,
          "a tap lies outside its input");
  require(std::ranges::min(taps.weight) >= 0 && std::ranges::max(taps.weight) <= 2048,
          "a tap's weight is out of range");
}

void GraphChecks::check_op(const Map& /*map*/, const Operand& in, const Extent& out) const {
  require(in.rows == out.rows && in.cols == out.cols && in.channels() == out.channels,
          "its input and output differ in size");
}

void GraphChecks::check_op(const Pool& pool, const Operand& in, const Extent& out) const {
  check_window(pool.y);
  check_window(pool.x);
  require(in.channels() == out.channels, "its input and output differ in channels");
  require(pool.row_divisors.empty() == pool.col_divisors.empty(), "it has half its divisors");
  require_size(pool.row_divisors, out.rows, "its divisors do not match its rows");
  require_size(pool.col_divisors, out.cols, "its divisors do not match its columns");
}

void GraphChecks::check_op(const Resample& resample, const Operand& in, const Extent& out) const {
  check_taps(resample.y, in.rows, out.rows);
  check_taps(resample.x, in.cols, out.cols);
  const auto last_phase = [](const Taps& t) {
    return t.phase.empty() ? 0 : std::ranges::max(t.phase);
  };
  require(in.channels() == out.channels * resample.phases &&
              last_phase(resample.y) + last_phase(resample.x) < resample.phases,
          "its phases do not match its channels");
}

}  // namespace cimc::inline ir
