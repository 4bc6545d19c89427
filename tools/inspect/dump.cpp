#include "tools/inspect/dump.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <map>
#include <ranges>

#include "machine/asm/assembly.h"
#include "support/files.h"
#include "support/overloaded.h"
#include "tools/inspect/dump_filter.h"
#include "tools/inspect/layers.h"
#include "tools/inspect/timeline.h"
#include "tools/stats/spans.h"
#include "tools/stats/summary.h"

namespace cimc::inline tools {
namespace {

using Cell = std::variant<int64_t, std::string, Range, Shape>;

/// Rows that print as a table or as JSON objects, so that the two forms of a view agree.
class Records {
 public:
  /// `name` is the key of the array, and the table's title.
  Records(std::string name, std::vector<std::string> keys)
      : name_(std::move(name)), keys_(std::move(keys)) {}

  void add(std::vector<Cell> row) { rows_.push_back(std::move(row)); }

  std::string text() const {
    if (rows_.empty()) return "";
    std::vector<std::string> headings = keys_;
    for (size_t i = 0; i < keys_.size(); ++i) {
      if (!std::holds_alternative<std::string>(rows_[0][i])) headings[i].insert(0, ">");
    }
    const Overloaded to_text{[](int64_t number) { return std::to_string(number); },
                             [](const std::string& text) { return text; },
                             [](const auto& other) { return cimc::to_string(other); }};
    Table table(std::move(headings));
    for (const auto& row : rows_) {
      std::vector<std::string> cells;
      for (const Cell& cell : row) cells.push_back(std::visit(to_text, cell));
      table.add(std::move(cells));
    }
    return fmt::format("{}:\n{}", name_, table.text("  "));
  }

  void add_to(Json& parent) const {
    const Overloaded to_json{[](const Shape& list) { return Json::array(list); },
                             [](const auto& other) { return Json(other); }};
    parent.set(name_, Json::array(rows_, [&](const auto& row) {
                 Json object = Json::object();
                 for (size_t i = 0; i < row.size(); ++i)
                   object.set(keys_[i], std::visit(to_json, row[i]));
                 return object;
               }));
  }

 private:
  std::string name_;
  std::vector<std::string> keys_;
  std::vector<std::vector<Cell>> rows_;
};

Shape to_shape(Extent e) { return {e.images, e.rows, e.cols, e.channels}; }

class Dumper {
 public:
  Dumper(const CompiledModel& model, const DumpOptions& options, const Print& print)
      : model_(model),
        program_(model.program()),
        debug_(program_.debug),
        selection_(program_, options.filter),
        json_(options.json),
        print_(print) {}

  void summary() const {
    print_(json_ ? to_json(model_.statistics()) : to_summary(model_.statistics()));
  }

  void graph() const {
    if (!json_ && selection_.has_all_layers() && !debug_.graph.empty()) {
      for (const auto line : std::views::split(debug_.graph, '\n')) {
        print_(printable(std::string_view(line)) + '\n');
      }
      return;
    }
    Records layers("layers", {"layer", "name", "kind", "sources", "tensor", "input", "output",
                              "macs", "weights"});
    for (const int64_t i : selection_.layers()) {
      const DebugInfo::Layer& l = debug_.layers[i];
      layers.add({i, l.name, l.kind, l.sources, l.tensor, to_shape(l.input), to_shape(l.output),
                  l.macs, l.weights});
    }
    show({&layers});
  }

  void layers() const {
    const Statistics& statistics = model_.statistics();
    if (!json_) return print_(layer_table(statistics, selection_.layers()).text());
    const auto layer = [&](int64_t i) {
      return Json::object({{"layer", i}}).with(layer_json(statistics.layers[i]));
    };
    print_(Json::object({{"layers", Json::array(selection_.layers(), layer)}}).pretty());
  }

  void groups() const {
    const Statistics& statistics = model_.statistics();
    const PieceTimes times(model_);
    Json all = Json::array();
    for (int64_t i = 0; i < std::ssize(statistics.groups); ++i) {
      const GroupStatistics& group = statistics.groups[i];
      const auto inside = [&](int64_t layer) { return group.layers.contains(layer); };
      if (std::ranges::none_of(selection_.layers(), inside)) continue;
      const Records buffers = line_buffers(group.layers),
                    pieces = split_ranges(group.layers, times);
      if (json_) {
        Json object = Json::object({{"group", i}}).with(group_json(statistics, group));
        buffers.add_to(object);
        pieces.add_to(object);
        all.push(object);
      } else {
        print_(printable(
            fmt::format("group {}: {}, {}, {} in {} and {}", i, mode_name(group.stream),
                        layer_span(statistics, group), counted(group.cycles, "cycle"),
                        counted(group.stripes, "stripe"), counted(group.strips, "strip"))));
        print_('\n' + buffers.text() + pieces.text() + '\n');
      }
    }
    if (json_) print_(Json::object({{"groups", all}}).pretty());
  }

  void arrays() const {
    Records stays("sub_operators", {"core", "array", "rows", "cols", "sub", "matrix", "matrix_rows",
                                    "matrix_cols", "weight_cells", "cycles", "sweeps", "layer"});
    for (const auto& [core, seat, cycles, sweeps] : array_stays(model_)) {
      const SubOperator& sub = program_.sub_operators[seat.sub];
      if (!selection_.has_layer(sub.layer) ||
          !selection_.has_engine(engine_id(Unit::kArray, core))) {
        continue;
      }
      stays.add({core, seat.array, Range{0, sub.rows.size()}.shifted(seat.row),
                 Range{0, sub.cols.size()}.shifted(seat.col), seat.sub,
                 Shape{sub.tile.rows(), sub.tile.cols()}, sub.rows, sub.cols,
                 tile_weights(sub.tile, sub.rows, sub.cols).cells, cycles, sweeps,
                 layer_name(debug_, sub.layer)});
    }
    show({&stays});
  }

  void memory() const {
    Records peaks("memories", {"name", "peak_bytes", "capacity_bytes"});
    for (const MemoryUse& use : model_.statistics().memories) {
      peaks.add({use.name, use.peak_bytes, use.capacity_bytes});
    }
    std::multimap<std::string_view, int64_t> makers;
    for (int64_t i = 0; i < std::ssize(debug_.layers); ++i)
      makers.emplace(debug_.layers[i].tensor, i);
    // A tensor belongs to the layer that makes it, and any other to the first that touches it.
    const auto selected = [&](const DebugInfo::Allocation& a) {
      if (const auto maker = makers.find(a.tensor); maker != makers.end()) {
        return selection_.has_layer(maker->second);
      }
      const bool known = Range{0, std::ssize(debug_.pieces)}.contains(a.pieces.begin);
      return selection_.has_layer(known ? debug_.pieces[a.pieces.begin].layer : kNoLayer);
    };
    const PieceTimes times(model_);
    Records sram("sram", {"addresses", "bytes", "cycles", "rows", "tensor"});
    for (const DebugInfo::Allocation& a : debug_.allocations | std::views::filter(selected)) {
      sram.add({a.addresses, a.addresses.size(), times.cycles(a.pieces), a.rows, a.tensor});
    }
    const Records dram = dram_map(), buffers = line_buffers({0, std::ssize(debug_.layers)});
    show({&peaks, &dram, &buffers, &sram});
  }

  /// There may be millions of instructions, so each is printed as it comes.
  void code() const {
    print_(json_ ? R"({"instructions": [)" : "");
    std::string_view separator = "\n";
    for (EngineId engine = 0; engine < engine_count(program_.target.cores.count); ++engine) {
      if (!selection_.has_engine(engine)) continue;
      int64_t piece = -1, segment = -1;
      const auto show_one = [&](const TimedInstruction& t) {
        if (!selection_.has_layer(t.layer)) return;
        if (json_) {
          print_(std::exchange(separator, ",\n"));
          return print_(instruction_json(t).compact());
        }
        if (std::exchange(segment, t.segment) != t.segment) {
          print_(fmt::format("{} of segment {}:\n{:>8} {:>10} {:>7}\n", engine_name(engine),
                             segment, "index", "start", "cycles"));
        }
        if (std::exchange(piece, t.instruction.piece) != t.instruction.piece) print_(piece_note(t));
        print_(fmt::format("{:8} {:10} {:7}  {}\n", t.index, std::llround(t.span.start),
                           std::llround(t.span.end - t.span.start), to_text(t.instruction)));
      };
      for_each_instruction(program_, model_.spans(), engine, show_one);
    }
    print_(json_ ? "\n]}\n" : "");
  }

 private:
  void show(std::initializer_list<const Records*> parts) const {
    Json object = Json::object();
    for (const Records* part : parts) json_ ? part->add_to(object) : print_(part->text());
    if (json_) print_(object.pretty());
  }

  Records line_buffers(Range layers) const {
    Records buffers("line_buffers", {"rows", "row_bytes", "bytes", "layer"});
    for (const auto& [layer, rows, row_bytes] : debug_.line_buffers) {
      if (!layers.contains(layer) || !selection_.has_layer(layer)) continue;
      buffers.add({rows, row_bytes, rows * row_bytes, layer_name(debug_, layer)});
    }
    return buffers;
  }

  Records split_ranges(Range layers, const PieceTimes& times) const {
    Records pieces("split_ranges", {"piece", "rows", "cols", "channels", "cycles", "layer"});
    for (int64_t i = 0; i < std::ssize(debug_.pieces); ++i) {
      const auto& [layer, box] = debug_.pieces[i];
      if (!layers.contains(layer) || !selection_.has_layer(layer)) continue;
      pieces.add({i, box.rows, box.cols, box.channels, times.cycles({i, i + 1}),
                  layer_name(debug_, layer)});
    }
    return pieces;
  }

  Records dram_map() const {
    Records dram("dram", {"segment", "addresses", "bytes", "role", "tensor"});
    int64_t index = 0;
    const auto add = [&](int64_t address, int64_t bytes, std::string role, std::string tensor) {
      dram.add(
          {index, Range{0, bytes}.shifted(address), bytes, std::move(role), std::move(tensor)});
    };
    const auto add_bindings = [&](const std::vector<Binding>& bindings, const std::string& role) {
      for (const auto& [edge, address] : bindings) {
        add(address, edge.extent.size() * edge.bytes * program_.batch, role, edge.tensor.name);
      }
    };
    for (const auto& step : program_.steps) {
      const auto* segment = std::get_if<Segment>(&step);
      if (segment == nullptr) continue;
      add(0, segment->dram_bytes, "all", "");
      add_bindings(segment->inputs, "input");
      add_bindings(segment->outputs, "output");
      for (const Constant& c : segment->constants)
        add(c.address, std::ssize(c.bytes), "constant", "");
      ++index;
    }
    return dram;
  }

  std::string piece_note(const TimedInstruction& t) const {
    const DebugInfo::Piece* piece = piece_of(debug_, t.instruction);
    if (piece == nullptr) return "";
    const DebugInfo::Layer& layer = debug_.layers[t.layer];
    return fmt::format("  # layer {} {} -> {}, {}\n", t.layer, printable(layer.name),
                       printable(layer.tensor), to_string(piece->box));
  }

  Json instruction_json(const TimedInstruction& t) const {
    Json object = Json::object({{"segment", t.segment},
                                {"engine", engine_name(t.engine)},
                                {"index", t.index},
                                {"start", t.span.start},
                                {"end", t.span.end},
                                {"op", mnemonic(t.instruction.operation)},
                                {"text", to_text(t.instruction)}});
    if (const DebugInfo::Piece* piece = piece_of(debug_, t.instruction)) {
      object.set("layer", debug_.layers[t.layer].name);
      object.set("tensor", debug_.layers[t.layer].tensor);
      object.set("rows", piece->box.rows);
      object.set("cols", piece->box.cols);
      object.set("channels", piece->box.channels);
    }
    return object;
  }

  const CompiledModel& model_;
  const Program& program_;
  const DebugInfo& debug_;
  Selection selection_;
  bool json_;
  const Print& print_;
};

/// A filter that a view would ignore is refused, so that no one takes the whole for a part.
void check_filter(const DumpOptions& options) {
  using enum DumpView;
  const auto refuse = [](std::string_view option, std::string_view views) {
    throw Error(option, "does not filter this view", fmt::format("use it with {}", views));
  };
  const DumpFilter& filter = options.filter;
  if (!filter.engines.empty() && options.view != kCode) refuse("--engine", "--code");
  if (!filter.cores.empty() && options.view != kCode && options.view != kArrays) {
    refuse("--core", "--code or --arrays");
  }
  if ((!filter.layers.empty() || !filter.groups.empty()) &&
      (options.view == kSummary || options.view == kAssembly)) {
    refuse(filter.layers.empty() ? "--group" : "--layer",
           "--graph, --layers, --groups, --arrays, --memory or --code");
  }
}

}  // namespace

void dump_program(const std::filesystem::path& path, const DumpOptions& options,
                  const Print& print) {
  check_filter(options);
  if (options.view == DumpView::kAssembly) {
    const std::string text = disassemble(decode_program(MappedFile(path).bytes(), path.string()));
    return print(options.json ? Json::object({{"assembly", text}}).pretty() : text);
  }
  // In the order of DumpView.
  constexpr void (Dumper::* kViews[])()
      const = {&Dumper::summary, &Dumper::graph,  &Dumper::layers, &Dumper::groups,
               &Dumper::arrays,  &Dumper::memory, &Dumper::code};
  const CompiledModel model = CompiledModel::load(path);
  (Dumper(model, options, print).*kViews[static_cast<size_t>(options.view)])();
}

}  // namespace cimc::inline tools
