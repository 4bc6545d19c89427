#include "tools/inspect/diff.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <deque>
#include <map>

#include "tools/stats/summary.h"

namespace cimc::inline tools {
namespace {

/// A side is null where only the other program has the layer.
struct LayerPair {
  const LayerStatistics *before = nullptr, *after = nullptr;

  const std::string& name() const { return (before != nullptr ? before : after)->name; }
};

/// Layers of one name are paired in their order.
std::vector<LayerPair> pair_layers(const Statistics& before, const Statistics& after) {
  std::vector<LayerPair> pairs;
  std::map<std::string_view, std::deque<size_t>> unpaired;
  for (const LayerStatistics& layer : before.layers) {
    unpaired[layer.name].push_back(pairs.size());
    pairs.push_back({.before = &layer});
  }
  for (const LayerStatistics& layer : after.layers) {
    std::deque<size_t>& waiting = unpaired[layer.name];
    if (waiting.empty()) {
      pairs.push_back({.after = &layer});
    } else {
      pairs[waiting.front()].after = &layer;
      waiting.pop_front();
    }
  }
  return pairs;
}

const Cost& cost_of(const LayerStatistics* layer) {
  static const Cost nothing;
  return layer != nullptr ? *layer : nothing;
}

double microjoules(const Cost& cost) { return cost.energy_pj.total() / 1e6; }

std::string change_text(double before, double after) {
  if (before == after) return "=";
  return before == 0 ? "new" : fmt::format("{:+.1f}%", 100 * (after - before) / before);
}

std::string plan_change(const Statistics& before, const Statistics& after, LayerPair pair) {
  if (pair.after == nullptr) return "only in A";
  if (pair.before == nullptr) return "only in B";
  std::vector<std::string> changes;
  const auto note = [&](std::string_view a, std::string_view b) {
    if (a != b) changes.push_back(fmt::format("{} -> {}", a, b));
  };
  note(mode_name(before, *pair.before), mode_name(after, *pair.after));
  note(pair.before->mapping, pair.after->mapping);
  return fmt::to_string(fmt::join(changes, "; "));
}

Table total_table(const Statistics& a, const Statistics& b) {
  Table table({"", ">A", ">B", ">change"});
  const auto count = [&](std::string name, int64_t before, int64_t after) {
    table.add({std::move(name), with_commas(before), with_commas(after),
               change_text(static_cast<double>(before), static_cast<double>(after))});
  };
  const auto real = [&](std::string name, double before, double after) {
    table.add({std::move(name), figures(before), figures(after), change_text(before, after)});
  };
  count("cycles", a.cycles, b.cycles);
  real("latency, ms", a.latency_ms, b.latency_ms);
  real("samples/s", a.samples_per_second, b.samples_per_second);
  real("energy, uJ", a.energy_uj, b.energy_uj);
  real("power, mW", a.power_mw, b.power_mw);
  real("area, mm2", a.area_mm2.total(), b.area_mm2.total());
  real("host, ms", a.host_ms, b.host_ms);
  count("feature bytes", a.events.dram_feature_bytes, b.events.dram_feature_bytes);
  count("weight bytes", a.events.dram_weight_bytes, b.events.dram_weight_bytes);
  count("activations", a.events.activations, b.events.activations);
  count("code bytes", a.code_bytes, b.code_bytes);
  count("groups", std::ssize(a.groups), std::ssize(b.groups));
  count("host operators", std::ssize(a.host_ops), std::ssize(b.host_ops));
  return table;
}

Json change(auto before, auto after) {
  return Json::object({{"a", before}, {"b", after}, {"change", after - before}});
}

Json changes_json(const Cost& a, const Cost& b) {
  return Json::object({
      {"cycles", change(a.cycles, b.cycles)},
      {"energy_uj", change(microjoules(a), microjoules(b))},
      {"feature_bytes", change(a.events.dram_feature_bytes, b.events.dram_feature_bytes)},
      {"weight_bytes", change(a.events.dram_weight_bytes, b.events.dram_weight_bytes)},
      {"activations", change(a.events.activations, b.events.activations)},
  });
}

Json total_json(const Statistics& a, const Statistics& b) {
  return changes_json(a, b).with(Json::object({
      {"latency_ms", change(a.latency_ms, b.latency_ms)},
      {"host_ms", change(a.host_ms, b.host_ms)},
      {"power_mw", change(a.power_mw, b.power_mw)},
      {"area_mm2", change(a.area_mm2.total(), b.area_mm2.total())},
  }));
}

}  // namespace

std::string diff_text(const Statistics& before, const Statistics& after, const DiffFiles& files) {
  Table table({"layer", ">cycles A", ">B", ">change", ">uJ A", ">B", ">change", ">DRAM A", ">B",
               ">change", "plan"});
  int64_t same = 0;
  const std::vector<LayerPair> pairs = pair_layers(before, after);
  for (const LayerPair& pair : pairs) {
    const Cost &a = cost_of(pair.before), &b = cost_of(pair.after);
    const int64_t a_bytes = a.events.dram_bytes(), b_bytes = b.events.dram_bytes();
    const std::string plan = plan_change(before, after, pair);
    if (a.cycles == b.cycles && microjoules(a) == microjoules(b) && a_bytes == b_bytes &&
        plan.empty()) {
      ++same;
      continue;
    }
    table.add({shortened(pair.name()), with_commas(a.cycles), with_commas(b.cycles),
               change_text(a.cycles, b.cycles), figures(microjoules(a)), figures(microjoules(b)),
               change_text(microjoules(a), microjoules(b)), bytes_text(a_bytes),
               bytes_text(b_bytes), change_text(a_bytes, b_bytes), plan});
  }
  return fmt::format("A: {}, {}B: {}, {}\n{}\n{}  {} of {} unchanged\n", printable(files.before),
                     summary_title(before), printable(files.after), summary_title(after),
                     total_table(before, after).text("  "),
                     same < std::ssize(pairs) ? table.text("  ") + '\n' : "", same,
                     counted(std::ssize(pairs), "layer"));
}

std::string diff_json(const Statistics& before, const Statistics& after, const DiffFiles& files) {
  const auto layer = [&](const LayerPair& pair) {
    return Json::object({{"name", pair.name()}, {"plan", plan_change(before, after, pair)}})
        .with(changes_json(cost_of(pair.before), cost_of(pair.after)));
  };
  return Json::object({{"files", Json::object({{"a", files.before}, {"b", files.after}})},
                       {"total", total_json(before, after)},
                       {"layers", Json::array(pair_layers(before, after), layer)}})
      .pretty();
}

}  // namespace cimc::inline tools
