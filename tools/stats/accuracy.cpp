#include "tools/stats/accuracy.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "tools/stats/summary.h"

namespace cimc::inline tools {

constexpr double kNoisyOutputDb = 15;

void add_quantization_rows(Table& table, const QuantizationReport& report, bool analog) {
  for (const OutputNoise& output : report.outputs) {
    const bool poor = std::min(output.snr_db, output.variation_db) < kNoisyOutputDb;
    table.add({"signal/noise",
               fmt::format("{} on {}, {} against its variation{}", decibel_text(output.snr_db),
                           shortened(output.name), decibel_text(output.variation_db),
                           poor ? " (poor: see cimc check)" : "")});
  }
  if (!report.outputs.empty()) {
    table.add(
        {"measured on",
         fmt::format("{}{}",
                     report.held_out > 0
                         ? counted(report.held_out, "held-out sample")
                         : "the one sample that set the scales, so both figures are optimistic",
                     analog ? ", for the ideal chip" : "")});
  }
  std::map<std::string, std::vector<std::string>> by_action;
  for (const Remedy& remedy : report.remedies) by_action[remedy.action].push_back(remedy.tensor);
  for (const auto& [action, names] : by_action) {
    table.add({"remedy",
               fmt::format("{} for {}{}", action, shortened(names.front()),
                           names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "")});
  }
}

Json quantization_json(const QuantizationReport& report) {
  Json snr = Json::object(), variation = Json::object();
  for (const OutputNoise& output : report.outputs) {
    snr.set(output.name, output.snr_db);
    variation.set(output.name, output.variation_db);
  }
  const auto remedy = [](const Remedy& done) {
    return Json::object({{"for", done.tensor}, {"remedy", done.action}});
  };
  return Json::object({{"output_snr_db", snr},
                       {"output_variation_db", variation},
                       {"held_out_samples", report.held_out},
                       {"remedies", Json::array(report.remedies, remedy)}});
}

}  // namespace cimc::inline tools
