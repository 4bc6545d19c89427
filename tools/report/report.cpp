#include "tools/report/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "machine/asm/assembly.h"
#include "support/files.h"
#include "tools/inspect/timeline.h"
#include "tools/stats/spans.h"
#include "tools/stats/summary.h"

namespace cimc::inline tools {
namespace {

// CMake joins the HTML, CSS and JavaScript beside this file.
constexpr std::string_view kPage =
#include "report_page.inc"
    ;
constexpr std::string_view kDataMark = "/*DATA*/";

// The page's size depends on these, and not on the length of the program.
constexpr int64_t kTimelineBars = 100'000, kBarsInLane = 4000, kPatternSide = 48;

Json numbers(std::initializer_list<int64_t> values) { return Json::array(values); }

/// Each engine's work as bars of start, end, layer and busy cycles, joined where they are too short
/// to see.
Json lanes(const CompiledModel& model) {
  const int64_t engines = engine_count(model.program().target.cores.count);
  const double grain =
      static_cast<double>(model.timing().cycles) /
      static_cast<double>(std::clamp<int64_t>(kTimelineBars / engines, 1, kBarsInLane));
  struct Bar {
    TimeSpan span;
    int64_t layer = 0;
    double busy = 0;
  };
  Json all = Json::array();
  for (EngineId engine = 0; engine < engines; ++engine) {
    std::vector<Bar> bars;
    const auto add = [&](const TimedInstruction& t) {
      const bool joins =
          !bars.empty() && t.span.start - bars.back().span.end < grain &&
          (bars.back().layer == t.layer || t.span.end - bars.back().span.start < grain);
      Bar& bar = joins ? bars.back() : bars.emplace_back(t.span, t.layer);
      bar.span.end = t.span.end;
      bar.busy += t.span.end - t.span.start;
    };
    for_each_instruction(model.program(), model.spans(), engine, add);
    if (bars.empty()) continue;
    const auto to_row = [](const Bar& bar) {
      return numbers({std::llround(bar.span.start), std::llround(bar.span.end), bar.layer,
                      std::llround(bar.busy)});
    };
    all.push(Json::object({{"name", engine_name(engine)}, {"bars", Json::array(bars, to_row)}}));
  }
  return all;
}

/// Rectangles of first cycle, last cycle, first address, last address and layer.
Json sram_rectangles(const CompiledModel& model) {
  const DebugInfo& debug = model.program().debug;
  std::map<std::string_view, int64_t> makers;
  for (int64_t i = 0; i < std::ssize(debug.layers); ++i) makers[debug.layers[i].tensor] = i;
  const PieceTimes times(model);
  return Json::array(debug.allocations, [&](const DebugInfo::Allocation& allocation) {
    const Range cycles = times.cycles(allocation.pieces);
    const auto maker = makers.find(allocation.tensor);
    return numbers({cycles.begin, cycles.end, allocation.addresses.begin, allocation.addresses.end,
                    maker == makers.end() ? kNoLayer : maker->second});
  });
}

/// A small picture of a sub-operator: a digit for each patch of cells, 9 where all hold weights.
Json pattern(const SubOperator& sub) {
  const int64_t rows = std::min(sub.rows.size(), kPatternSide);
  const int64_t cols = std::min(sub.cols.size(), kPatternSide);
  const auto edge = [](Range cells, int64_t patch, int64_t patches) {
    return cells.begin + ceil_div(patch * cells.size(), patches);
  };
  const auto patch_of = [](Range cells, int64_t cell, int64_t patches) {
    return (cell - cells.begin) * patches / cells.size();
  };
  const auto patch = [&](Range cells, int64_t index, int64_t patches) {
    return Range{edge(cells, index, patches), edge(cells, index + 1, patches)};
  };
  std::vector<int64_t> filled(rows * cols);
  int64_t total = 0;
  for_each_weight_run(sub.tile, sub.rows, sub.cols, [&](int64_t row, Range cells, int64_t) {
    const int64_t first = patch_of(sub.rows, row, rows) * cols;
    for (int64_t x = patch_of(sub.cols, cells.begin, cols);
         x <= patch_of(sub.cols, cells.end - 1, cols); ++x) {
      filled[first + x] += intersect(cells, patch(sub.cols, x, cols)).size();
    }
    total += cells.size();
  });
  std::string digits;
  for (int64_t i = 0; i < rows * cols; ++i) {
    const int64_t area =
        patch(sub.rows, i / cols, rows).size() * patch(sub.cols, i % cols, cols).size();
    digits += static_cast<char>('0' + ceil_div(9 * filled[i], area));
  }
  const bool full = total == sub.rows.size() * sub.cols.size();
  return Json::object({{"rows", sub.rows.size()},
                       {"cols", sub.cols.size()},
                       {"cells", total},
                       {"width", full ? 1 : cols},
                       {"digits", full ? "9" : digits}});
}

/// Seats of layer, core, array, row, column and pattern, in the order of their first use.
Json arrays(const CompiledModel& model) {
  std::map<std::tuple<Tile, Range, Range>, int64_t> known;
  Json patterns = Json::array();
  const Json seats = Json::array(array_stays(model), [&](const Stay& stay) {
    const SubOperator& sub = model.program().sub_operators[stay.seat.sub];
    const auto [entry, fresh] =
        known.try_emplace({sub.tile, sub.rows, sub.cols}, std::ssize(known));
    if (fresh) patterns.push(pattern(sub));
    return numbers(
        {sub.layer, stay.core, stay.seat.array, stay.seat.row, stay.seat.col, entry->second});
  });
  return Json::object({{"seats", seats}, {"patterns", patterns}});
}

Json chip(const Target& target) {
  return Json::object({{"cores", target.cores.count},
                       {"arrays", target.cores.arrays},
                       {"rows", target.array.rows},
                       {"cols", target.array.cols},
                       {"rewritable", target.array.rewritable},
                       {"clock_mhz", target.clock_mhz},
                       {"sram_bytes", target.sram.bytes()},
                       {"dram_bytes_per_cycle", target.dram.bytes_per_cycle},
                       {"peak_macs_per_cycle", peak_macs_per_cycle(target)}});
}

std::string csv_text(std::string_view text) {
  std::string cell = "\"";
  const size_t first = text.find_first_not_of(' ');
  if (first != text.npos && std::string_view("=+-@").contains(text[first])) cell += '\'';
  for (const char c : printable(text)) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

}  // namespace

std::string layer_csv(const Statistics& statistics) {
  std::string csv =
      "layer,name,kind,group,mode,mapping,cycles,bound_cycles,utilisation,limit,macs,activations,"
      "energy_uj,feature_bytes,weight_bytes\n";
  for (int64_t index = 0; const LayerStatistics& l : statistics.layers) {
    csv += fmt::format("{},{},{},{},{},{},{},{},{:.4f},{},{},{},{:.6f},{},{}\n", index++,
                       csv_text(l.name), csv_text(l.kind), l.group, mode_name(statistics, l),
                       csv_text(l.mapping), l.cycles, l.bound_cycles, l.utilisation, l.limit,
                       l.macs, l.events.activations, l.energy_pj.total() / 1e6,
                       l.events.dram_feature_bytes, l.events.dram_weight_bytes);
  }
  return csv;
}

std::string report_page(const CompiledModel& model) {
  const auto sources = [](const DebugInfo::Layer& layer) { return Json::array(layer.sources); };
  const std::string data =
      Json::object({{"statistics", to_json_value(model.statistics())},
                    {"sources", Json::array(model.program().debug.layers, sources)},
                    {"chip", chip(model.program().target)},
                    {"lanes", lanes(model)},
                    {"sram", sram_rectangles(model)},
                    {"arrays", arrays(model)},
                    {"csv", layer_csv(model.statistics())}})
          .compact();
  const size_t mark = kPage.find(kDataMark);
  std::string page(kPage.substr(0, mark));
  // In JSON these occur only in strings. Escaped, they cannot end the script or look like markup.
  for (const char c : data) {
    if (c == '<' || c == '>' || c == '&' || c == '=') {
      page += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      page += c;
    }
  }
  return page.append(kPage.substr(mark + kDataMark.size()));
}

void write_report(const CompiledModel& model, const std::filesystem::path& path) {
  write_file(path, report_page(model));
}

}  // namespace cimc::inline tools
