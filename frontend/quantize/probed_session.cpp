#include "frontend/quantize/probed_session.h"

#include <algorithm>

#include "support/error.h"

namespace cimc::inline frontend {

ProbedSession::ProbedSession(const FloatNetwork& network, FloatModel model, bool optimize)
    : network_(network),
      model_(std::move(model)),
      session_(model_.bytes, {.where = network.name,
                              .optimize = optimize,
                              .taps = true,
                              .initializers = model_.initializers}) {
  std::map<Subject, size_t> known;
  for (const FloatModel::Probe& probe : model_.probes) {
    const auto [subject, added] = known.try_emplace({probe.value, probe.argument}, known.size());
    if (added) subjects_.push_back(subject->first);
    probes_[probe.name] = {&probe, subject->second};
  }
}

ProbedSession::Result ProbedSession::run(const Tensors& inputs, const Visitor& visit) const {
  TensorViews views = model_.weights;
  for (const auto& [name, tensor] : inputs) views[name] = TensorView::of(tensor);
  Result result{.summaries = std::vector<std::vector<Summary>>(subjects_.size())};
  session_.run(views, [&](const std::string& name, const TensorView& tensor) {
    const auto found = probes_.find(name);
    if (found == probes_.end()) {
      if (std::ranges::contains(network_.outputs, name, &TensorInfo::name)) {
        result.outputs[name] = tensor.copy();
      }
      return;
    }
    const auto [probe, subject] = found->second;
    const std::span elements(reinterpret_cast<const float*>(tensor.bytes.data()),
                             tensor.bytes.size() / sizeof(float));
    ensure(std::ssize(elements) == probe->extent.size(), "a value fills its extent");
    const Extent& whole = graph_at(network_, probe->value.step).values[probe->value.value].extent;
    std::vector<Summary>& channels = result.summaries[subject];
    channels.resize(whole.channels);
    summarize(elements, probe->extent, probe->rows, whole.size() / whole.channels, channels);
    if (visit && std::ranges::all_of(channels, &Summary::is_finite)) visit(probe->value, elements);
  });
  return result;
}

int64_t ProbedSession::lent_bytes() const {
  int64_t bytes = 0;
  for (const auto& [name, weights] : model_.weights) bytes += std::ssize(weights.bytes);
  return bytes;
}

}  // namespace cimc::inline frontend
