#include <fmt/format.h>

#include "frontend/import.h"
#include "support/text.h"
#include "tools/api/target_advice.h"
#include "tools/cli/commands.h"
#include "tools/cli/outputs.h"
#include "tools/stats/summary.h"
#include "tools/stats/target_json.h"

namespace cimc::inline tools::cli {
namespace {

std::string target_table(const std::vector<Target>& all) {
  Table table({"target", ">MHz", ">cores", ">arrays", "cells", ">SRAM", ">TOPS", ">nm", ">mm2",
               "weights", "device"});
  for (const Target& t : all) {
    table.add({t.name, fmt::to_string(t.clock_mhz), std::to_string(t.cores.count),
               std::to_string(t.cores.count * t.cores.arrays),
               fmt::format("{}x{}", t.array.rows, t.array.cols), bytes_text(t.sram.bytes()),
               fmt::format("{:.2f}", 2 * peak_macs_per_cycle(t) * t.clock_mhz / 1e6),
               fmt::to_string(t.technology.node_nm), figures(t.costs.area_mm2.total()),
               t.array.rewritable ? "rewritten" : "programmed once",
               t.analog ? "analog " + t.analog->device : "digital"});
  }
  return table.text();
}

std::string markdown_cell(std::string_view text) {
  std::string cell;
  for (const char c : text) cell += c == '|' ? "\\|" : std::string(1, c);
  return cell;
}

}  // namespace

void targets(const TargetsArguments& arguments) {
  if (arguments.target) {
    const Target target = load_target(*arguments.target, arguments.settings);
    advise_on_target(target, arguments.settings);
    if (arguments.json) finish(target_json(target).pretty());
    const auto text = builtin_target_text(*arguments.target);
    finish(text && arguments.settings.empty() ? std::string(*text) : to_toml(target));
  }
  std::vector<Target> all;
  for (const std::string& name : builtin_targets()) all.push_back(load_target(name));
  finish(arguments.json ? Json::object({{"targets", Json::array(all, target_json)}}).pretty()
                        : target_table(all));
}

void ops(const OpsArguments& arguments) {
  const std::vector<OperatorSupport> all = supported_operators();
  if (arguments.json) {
    const auto to_object = [](const OperatorSupport& o) {
      return Json::object({{"op", o.op}, {"runs_as", o.runs_as}, {"limits", o.limits}});
    };
    finish(Json::object({{"operators", Json::array(all, to_object)}}).pretty());
  }
  if (arguments.markdown) {
    print("| operator | runs as | limits |\n|---|---|---|\n");
    for (const OperatorSupport& o : all) {
      print(fmt::format("| {} | {} | {} |\n", markdown_cell(o.op), markdown_cell(o.runs_as),
                        markdown_cell(o.limits)));
    }
    finish();
  }
  Table table({"operator", "runs as", "limits"});
  for (const OperatorSupport& o : all) table.add({o.op, o.runs_as, o.limits});
  finish(table.text() + "\nAll other operators run on the host, through ONNX Runtime.\n");
}

}  // namespace cimc::inline tools::cli
