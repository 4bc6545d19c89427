#include "tools/stats/summary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "tools/stats/accuracy.h"
#include "tools/stats/breakdown.h"

namespace cimc::inline tools {
namespace {

constexpr int64_t kJsonVersion = 2;
constexpr size_t kNameWidth = 40;

Json cost_json(const Cost& cost) {
  const Events& events = cost.events;
  return Json::object({
      {"cycles", cost.cycles},
      {"energy_uj", cost.energy_pj.total() / 1e6},
      {"activations", events.activations},
      {"dram_bytes", Json::object({{"features", events.dram_feature_bytes},
                                   {"weights", events.dram_weight_bytes},
                                   {"program", events.dram_program_bytes}})},
      {"working_cycles", cost.working_cycles},
      {"utilisation", cost.utilisation},
      {"limit", cost.limit},
      {"limit_busy", cost.limit_busy},
      {"bound_cycles", cost.bound_cycles},
      {"cycles_over_bound", cost.over_bound()},
  });
}

Json events_json(const Events& events) {
  return Json::object({{"cells", events.cells},
                       {"rows_driven", events.rows_driven},
                       {"columns_read", events.columns_read},
                       {"cell_writes", events.cell_writes},
                       {"vector_ops", events.vector_ops},
                       {"local_bytes", events.local_bytes},
                       {"sram_bytes", events.sram_bytes},
                       {"weight_buffer_bytes", events.weight_buffer_bytes},
                       {"control_bytes", events.control_bytes}});
}

std::string times_text(double factor) {
  return std::isfinite(factor) ? fmt::format("{:.2f}x", factor) : "-";
}

std::string limit_text(const Cost& cost) {
  return fmt::format("{} {:.0f}%", cost.limit, 100 * cost.limit_busy);
}

/// The first word of each mapping in a group, once.
std::string mapping_kinds(const Statistics& statistics, const GroupStatistics& group) {
  std::vector<std::string> kinds;
  for (int64_t i = group.layers.begin; i < group.layers.end; ++i) {
    const std::string& mapping = statistics.layers[i].mapping;
    std::string kind = mapping.substr(0, mapping.find_first_of(" ,:"));
    if (!kind.empty() && !std::ranges::contains(kinds, kind)) kinds.push_back(std::move(kind));
  }
  return fmt::to_string(fmt::join(kinds, ","));
}

Table group_table(const Statistics& statistics) {
  Table table(
      {">group", "mode", ">cycles", ">estimate", ">/bound", ">util", "limit", "mapping", "layers"});
  for (int64_t index = 0; const GroupStatistics& group : statistics.groups) {
    table.add({std::to_string(index++), std::string(mode_name(group.stream)),
               with_commas(group.cycles), with_commas(group.estimated_cycles),
               times_text(group.over_bound()), percent_text(group.utilisation), limit_text(group),
               mapping_kinds(statistics, group), layer_span(statistics, group)});
  }
  return table;
}

std::string host_text(const Statistics& statistics) {
  if (statistics.host_ops.empty()) return "";
  Table table({"on the host", "op", "reason"});
  for (const HostOp& op : statistics.host_ops) table.add({shortened(op.node), op.op, op.reason});
  return '\n' + table.text("  ");
}

void add_compile_rows(Table& table, const Statistics& statistics) {
  table.add(
      {"arrays", fmt::format("{} utilised: {} MACs in {}", percent_text(statistics.utilisation),
                             with_commas(statistics.macs),
                             counted(statistics.events.activations, "activation"))});
  table.add({"limit", limit_text(statistics) + " busy"});
  for (const MemoryUse& use : statistics.memories) {
    table.add({use.name, fmt::format("{} of {} at its peak", bytes_text(use.peak_bytes),
                                     bytes_text(use.capacity_bytes))});
  }
  table.add({"code", bytes_text(statistics.code_bytes)});
  add_quantization_rows(table, statistics.quantization, statistics.analog);
}

}  // namespace

std::string_view mode_name(bool stream) { return stream ? "stream" : "pingpong"; }

std::string_view mode_name(const Statistics& statistics, const LayerStatistics& layer) {
  return layer.group < 0 ? "" : mode_name(statistics.groups[layer.group].stream);
}

std::string shortened(std::string name) {
  if (name.size() <= kNameWidth) return name;
  size_t from = name.size() - kNameWidth + 1;
  while (from < name.size() && (name[from] & 0xC0) == 0x80) ++from;
  return "~" + name.substr(from);
}

std::string figures(double value) {
  const int decimals = value > 0 ? 2 - static_cast<int>(std::floor(std::log10(value))) : 0;
  if (value >= 1000 && value < 1e18) return with_commas(std::llround(value));
  return fmt::format("{:.{}f}", value, std::clamp(decimals, 0, 9));
}

std::string percent_text(double part) { return fmt::format("{:.1f}%", 100 * part); }

std::string decibel_text(double snr) {
  return std::isinf(snr) && snr > 0 ? "exact" : fmt::format("{:.1f} dB", snr);
}

std::string layer_span(const Statistics& statistics, const GroupStatistics& group) {
  if (group.layers.empty()) return "";
  const std::string first = shortened(statistics.layers[group.layers.begin].name);
  if (group.layers.size() == 1) return first;
  return fmt::format("{} .. {} ({})", first,
                     shortened(statistics.layers[group.layers.end - 1].name), group.layers.size());
}

Json layer_json(const LayerStatistics& layer) {
  return Json::object({{"name", layer.name},
                       {"kind", layer.kind},
                       {"group", layer.group},
                       {"mapping", layer.mapping},
                       {"macs", layer.macs},
                       {"start", layer.start}})
      .with(cost_json(layer));
}

Json group_json(const Statistics& statistics, const GroupStatistics& group) {
  const auto layers = std::span(statistics.layers).subspan(group.layers.begin, group.layers.size());
  return Json::object({{"mode", mode_name(group.stream)},
                       {"layers", Json::array(layers, [](const auto& l) { return l.name; })},
                       {"mapping", mapping_kinds(statistics, group)},
                       {"stripes", group.stripes},
                       {"strips", group.strips},
                       {"macs", group.macs},
                       {"start", group.start},
                       {"estimated_cycles", group.estimated_cycles}})
      .with(cost_json(group));
}

Json to_json_value(const Statistics& s) {
  Json memories = Json::object();
  for (const MemoryUse& use : s.memories) {
    memories.set(use.name, Json::object({{"peak_bytes", use.peak_bytes},
                                         {"capacity_bytes", use.capacity_bytes}}));
  }
  const auto host_op = [](const HostOp& op) {
    return Json::object({{"node", op.node}, {"op", op.op}, {"reason", op.reason}});
  };
  return Json::object({{"version", kJsonVersion},
                       {"model", s.model},
                       {"target", s.target},
                       {"batch", s.batch},
                       {"segments", s.segments},
                       {"host_ms", s.host_ms},
                       {"host_ms_is_lower_bound", s.host_ms_is_lower_bound},
                       {"latency_ms", s.latency_ms},
                       {"samples_per_second", s.samples_per_second},
                       {"power_mw", s.power_mw},
                       {"area_mm2", s.area_mm2.total()}})
      .with(cost_json(s))
      .with(Json::object({
          {"code_bytes", s.code_bytes},
          {"macs", Json::object({{"total", s.macs + s.host_macs}, {"on_arrays", s.macs}})},
          {"bounds", Json::object({{"cycles", s.bound_cycles},
                                   {"activations", s.least_activations},
                                   {"feature_bytes", s.least_feature_bytes},
                                   {"weight_bytes", s.least_weight_bytes}})},
          {"energy_breakdown_uj", shares_json(energy_shares_uj(s.energy_pj))},
          {"area_breakdown_mm2", shares_json(area_shares(s.area_mm2))},
          {"events", events_json(s.events)},
          {"memories", memories},
      }))
      .with(quantization_json(s.quantization))
      .with(Json::object({
          {"host_ops", Json::array(s.host_ops, host_op)},
          {"groups",
           Json::array(s.groups, [&](const auto& group) { return group_json(s, group); })},
          {"layers", Json::array(s.layers, layer_json)},
      }));
}

std::string to_json(const Statistics& statistics) { return to_json_value(statistics).pretty(); }

std::string summary_title(const Statistics& statistics) {
  return printable(fmt::format(
             "{} on {}{}", statistics.model.empty() ? "program" : statistics.model,
             statistics.target,
             statistics.batch > 1 ? fmt::format(", for a batch of {}", statistics.batch) : "")) +
         '\n';
}

Table headline_table(const Statistics& s) {
  Table table({"", ""});
  const std::string distance =
      s.bound_cycles > 0 ? fmt::format(", {} the bound", times_text(s.over_bound())) : "";
  const std::string waiting =
      s.host_ms > 0 ? fmt::format(", and {}{} ms on the host",
                                  s.host_ms_is_lower_bound ? "at least " : "", figures(s.host_ms))
                    : "";
  table.add({"latency", fmt::format("{} ms: {}{}{}", figures(s.latency_ms),
                                    counted(s.cycles, "cycle"), distance, waiting)});
  const char* idle = s.cycles > 0 ? "" : ", with no work for the accelerator";
  table.add({"throughput", s.latency_ms > 0 ? figures(s.samples_per_second) + " samples/s" + idle
                                            : "none: the program has no work"});
  table.add({"energy", figures(s.energy_uj) + " uJ" + largest_text(energy_shares_uj(s.energy_pj))});
  table.add({"power", figures(s.power_mw) + " mW at that throughput"});
  table.add({"area", figures(s.area_mm2.total()) + " mm2" + largest_text(area_shares(s.area_mm2))});
  table.add({"DRAM traffic", fmt::format("{} of features, {} of weights, {} of code and tables",
                                         bytes_text(s.events.dram_feature_bytes),
                                         bytes_text(s.events.dram_weight_bytes),
                                         bytes_text(s.events.dram_program_bytes))});
  if (!s.host_ops.empty()) {
    table.add({"host",
               fmt::format("{}, beside {} on the chip", counted(std::ssize(s.host_ops), "operator"),
                           counted(s.segments, "segment"))});
  }
  return table;
}

Table layer_table(const Statistics& statistics, const std::vector<int64_t>& layers) {
  Table table({">layer", ">group", "name", "kind", ">cycles", ">/bound", ">util", "limit", ">uJ",
               ">DRAM", "mapping"});
  for (const int64_t index : layers) {
    const LayerStatistics& layer = statistics.layers[index];
    table.add({std::to_string(index), std::to_string(layer.group), shortened(layer.name),
               layer.kind, with_commas(layer.cycles), times_text(layer.over_bound()),
               percent_text(layer.utilisation), limit_text(layer),
               figures(layer.energy_pj.total() / 1e6), bytes_text(layer.events.dram_bytes()),
               layer.mapping});
  }
  return table;
}

std::string to_summary(const Statistics& statistics, bool with_layers) {
  Table headlines = headline_table(statistics);
  add_compile_rows(headlines, statistics);
  std::string text = summary_title(statistics) + headlines.text("  ");
  if (!statistics.groups.empty()) text += '\n' + group_table(statistics).text("  ");
  if (with_layers) {
    std::vector<int64_t> all(statistics.layers.size());
    std::iota(all.begin(), all.end(), 0);
    text += '\n' + layer_table(statistics, all).text("  ");
  }
  return text + host_text(statistics);
}

}  // namespace cimc::inline tools
