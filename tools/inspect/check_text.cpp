#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "tools/inspect/check.h"
#include "tools/stats/summary.h"

namespace cimc::inline tools {
namespace {

constexpr size_t kBlamed = 5;

/// The layers that add the most noise, the worst first.
std::vector<LayerNoise> worst_layers(const CheckResult& result) {
  if (!result.ranked) return {};
  std::vector<LayerNoise> layers = result.layers;
  std::erase_if(layers, [](const LayerNoise& layer) { return !(layer.added > 0); });
  std::ranges::stable_sort(layers, std::greater{}, &LayerNoise::added);
  layers.resize(std::min(layers.size(), kBlamed));
  return layers;
}

double share_of_noise(const CheckResult& result, const LayerNoise& layer) {
  double total = 0;
  for (const LayerNoise& other : result.layers) total += other.added;
  return total > 0 ? layer.added / total : 0;
}

Table noise_by_layer(const CheckResult& result, const std::vector<LayerNoise>& layers) {
  Table table({"layer", "kind", ">signal/noise", ">share of added noise"});
  for (const LayerNoise& layer : layers) {
    table.add({shortened(layer.name), layer.kind, layer.snr_db ? decibel_text(*layer.snr_db) : "-",
               layer.snr_db && result.ranked ? percent_text(share_of_noise(result, layer)) : "-"});
  }
  return table;
}

Table cause_table(std::string heading, std::span<const AnalogCause> causes) {
  Table table({std::move(heading), ">signal/noise"});
  for (const AnalogCause& cause : causes)
    table.add({shortened(cause.name), decibel_text(cause.snr_db)});
  return table;
}

Table output_table(const CheckResult& result) {
  Table table({"", ">float", ">int8", result.analog ? ">analog" : ""});
  for (size_t i = 0; i < result.ideal.outputs.size(); ++i) {
    const OutputNoise& output = result.ideal.outputs[i];
    table.add({shortened(output.name), "", decibel_text(output.snr_db),
               result.analog ? decibel_text(result.analog->outputs[i].snr_db) : ""});
  }
  const auto top1 = [](std::optional<double> part) {
    return part ? fmt::format("{:.2f}%", 100 * *part) : "";
  };
  if (result.float_top1) {
    table.add({fmt::format("top-1 of '{}'", result.scored_output), top1(result.float_top1),
               top1(result.ideal.top1),
               top1(result.analog.and_then([](const auto& chip) { return chip.top1; }))});
  }
  return table;
}

Json chip_json(const CheckResult::Chip& chip) {
  Json outputs = Json::object();
  for (const OutputNoise& output : chip.outputs) outputs.set(output.name, output.snr_db);
  Json json = Json::object({{"output_snr_db", outputs}});
  if (chip.top1) json.set("top1", *chip.top1);
  return json;
}

}  // namespace

std::string to_text(const CheckResult& result) {
  std::string text = fmt::format("Layers against the float model\n{}\n",
                                 noise_by_layer(result, result.layers).text("  "));
  if (const std::vector<LayerNoise> worst = worst_layers(result); !worst.empty()) {
    text += fmt::format("Layers that add the most noise\n{}\n",
                        noise_by_layer(result, worst).text("  "));
  }
  if (!result.ranked) {
    text +=
        "The layers are not ranked, as the model has no tensor to compare most of them with.\n\n";
  }
  if (result.analog) {
    const std::span worst(result.analog_layers.data(),
                          std::min(result.analog_layers.size(), kBlamed));
    text += fmt::format(
        "Analog errors one at a time, at the outputs, against the ideal chip on {}\n{}\n{}\n",
        counted(result.analog_samples, "sample"), cause_table("effect", result.effects).text("  "),
        cause_table("worst layers", worst).text("  "));
  }
  return text + fmt::format("Outputs against {} on {}\n{}",
                            result.other_model ? "a model that the program was not compiled from,"
                                               : "the float model",
                            counted(result.samples, "sample"), output_table(result).text("  "));
}

std::string to_json(const CheckResult& result) {
  const auto layer_object = [&](const LayerNoise& layer) {
    Json json = Json::object({{"name", layer.name}, {"kind", layer.kind}});
    if (layer.snr_db) json.set("snr_db", *layer.snr_db);
    if (result.ranked) json.set("noise_share", share_of_noise(result, layer));
    return json;
  };
  const auto cause_object = [](const AnalogCause& cause) {
    return Json::object({{"name", cause.name}, {"snr_db", cause.snr_db}});
  };
  Json json = Json::object({{"samples", result.samples}, {"other_model", result.other_model}})
                  .with(chip_json(result.ideal));
  if (result.float_top1) json.set("float_top1", *result.float_top1);
  if (result.float_top1) json.set("scored_output", result.scored_output);
  json.set("worst_layers", Json::array(worst_layers(result), [](const auto& l) { return l.name; }));
  json.set("layers", Json::array(result.layers, layer_object));
  if (result.analog) {
    json.set(
        "analog",
        chip_json(*result.analog)
            .with(Json::object({{"samples_for_causes", result.analog_samples},
                                {"effects", Json::array(result.effects, cause_object)},
                                {"layers", Json::array(result.analog_layers, cause_object)}})));
  }
  return json.pretty();
}

}  // namespace cimc::inline tools
