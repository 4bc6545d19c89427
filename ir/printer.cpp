#include "ir/printer.h"

#include <algorithm>
#include <utility>

namespace cimc::inline ir::printer {
namespace {

std::string describe_window(const Window& y, const Window& x) {
  std::string text = fmt::format("{}x{}", y.kernel, x.kernel);
  if (y.stride * x.stride > 1) text += fmt::format(" stride {}x{}", y.stride, x.stride);
  if (y.dilation * x.dilation > 1) text += fmt::format(" dilation {}x{}", y.dilation, x.dilation);
  if (y.pad_before + x.pad_before > 0)
    text += fmt::format(" pad {},{}", y.pad_before, x.pad_before);
  return text;
}

}  // namespace

std::string describe(const TensorInfo& tensor) {
  return fmt::format("{:?} {}{}", tensor.name, support::to_string(tensor.type),
                     support::to_string(tensor.shape));
}

std::string describe(const HostStep& step) {
  std::string text = "host\n";
  for (const HostOp& op : step.ops)
    text += fmt::format("  {} {:?}: {}\n", op.op, op.node, op.reason);
  return text;
}

std::string describe(const Extent& e) {
  return fmt::format("{}{}x{}x{}", e.images > 1 ? fmt::format("{} of ", e.images) : "", e.rows,
                     e.cols, e.channels);
}

std::string describe(const Quantization& quantization, int32_t bytes) {
  if (quantization.scale.empty()) return "";
  const auto span = [](const std::vector<float>& numbers) {
    const auto [least, most] = std::ranges::minmax(numbers);
    return fmt::format("{:.3g}{}", least, least < most ? fmt::format("..{:.3g}", most) : "");
  };
  return fmt::format(" u{} scale {} {}", 8 * bytes, span(quantization.scale),
                     quantization.origin.empty() ? fmt::format("zero {}", quantization.zero)
                                                 : "origin " + span(quantization.origin));
}

std::string describe(Combine combine) {
  constexpr const char* kNames[] = {"", "add", "mul", "div", "min", "max"};
  return kNames[std::to_underlying(combine)];
}

std::string describe(const Part& part, int64_t channels) {
  if (part.step == 0) return fmt::format("%{}[{}]*{}", part.value, part.first, part.count);
  if (part.count == channels) return fmt::format("%{}", part.value);
  return fmt::format("%{}[{}:{}{}]", part.value, part.first,
                     part.first + (part.count - 1) * part.step + 1,
                     part.step > 1 ? fmt::format(":{}", part.step) : "");
}

std::string describe(const Map& /*map*/) { return "map"; }

std::string describe(const Pool& pool) {
  return fmt::format("{} {}", pool.maximum ? "max" : "sum", describe_window(pool.y, pool.x));
}

std::string describe(const Resample& resample) {
  return fmt::format("resample {}x{}{}", resample.y.taps, resample.x.taps,
                     resample.phases > 1 ? fmt::format(" phases {}", resample.phases) : "");
}

std::string describe_conv(const Window& y, const Window& x, int64_t groups) {
  return fmt::format("conv {}{}", describe_window(y, x),
                     groups > 1 ? fmt::format(" groups {}", groups) : "");
}

}  // namespace cimc::inline ir::printer
