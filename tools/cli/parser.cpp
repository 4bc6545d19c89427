#include "tools/cli/parser.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cmath>
#include <ranges>

#include "support/data/npy.h"
#include "support/text.h"
#include "tools/cli/commands.h"

namespace cimc::inline tools::cli {
namespace {

using Text = const std::string&;

template <class Number>
Number to_number(std::string_view text, Text option, Number least, Number most) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size() ||
      !(value >= least && value <= most)) {
    throw CLI::ValidationError(option,
                               fmt::format("'{}' is not a {}number from {} to {}", text,
                                           std::integral<Number> ? "whole " : "", least, most));
  }
  return value;
}

template <class Number>
std::vector<Number> to_numbers(std::string_view text, Text option, Number least, Number most) {
  std::vector<Number> values;
  for (const auto part : std::views::split(text, ',')) {
    values.push_back(
        to_number(CLI::detail::trim_copy(std::string(std::from_range, part)), option, least, most));
  }
  return values;
}

double to_seconds(std::string_view text) {
  const std::string_view number = text.substr(0, text.find_last_of("0123456789.") + 1);
  const std::string_view symbol = number == text ? "s" : text.substr(number.size());
  for (const auto& [unit, seconds] : kTimeUnits) {
    if (number.empty() || symbol != unit) continue;
    return seconds * to_number(number, "--age", 0.0, 1e12);
  }
  throw CLI::ValidationError(
      "--age", fmt::format("'{}' is not seconds, or a number with s, min, h, d or y", text));
}

Shape to_shape(std::string_view text) {
  if (text.find_first_not_of("0123456789,.- \t") != std::string_view::npos) {
    throw CLI::ValidationError(
        "--shape", fmt::format("'{}' is not numbers with commas between, as in 1,3,224,224", text));
  }
  return to_numbers<int64_t>(text, "--shape", 0, INT32_MAX);
}

std::vector<double> to_constant(Text text) {
  if (text.ends_with(".npy")) {
    const Tensor array = cast(open_npy(text)->read_all(), DType::kFloat64);
    return {std::from_range, array.as<double>()};
  }
  const std::string word = CLI::detail::to_lower(text);
  if (word == "true" || word == "false") return {word == "true" ? 1.0 : 0.0};
  return to_numbers(text, "--constant", -HUGE_VAL, HUGE_VAL);
}

/// One subcommand. Every value reaches us as text: that keeps the messages ours, and the build
/// quick.
class Command {
 public:
  Command(CLI::App& app, Invocation& invocation, Text name, Text purpose, Text examples)
      : invocation_(invocation), app_(*app.add_subcommand(name, purpose)) {
    app_.footer("Examples:\n" + examples);
  }

  /// The arguments that `action` will get.
  template <class Arguments>
  Arguments& calls(void (*action)(const Arguments&)) {
    const auto arguments = std::make_shared<Arguments>();
    app_.callback([&invocation = invocation_, action, arguments] {
      invocation.command = [action, arguments] { action(*arguments); };
    });
    return *arguments;
  }

  void section(Text title) { app_.option_defaults()->group(title); }

  CLI::Option* value(Text name, Text kind, Text help, const std::function<void(Text)>& take) {
    const auto take_all = [take](const CLI::results_t& values) {
      for (Text value : values) take(value);
      return true;
    };
    return app_.add_option(name, take_all, help)->type_name(kind);
  }

  CLI::Option* values(Text name, Text kind, Text help, const std::function<void(Text)>& take) {
    return value(name, kind, help + " (may be repeated)", take)->take_all();
  }

  template <class Field>
  CLI::Option* text(Text name, Text kind, Field& field, Text help) {
    return value(name, kind, help, [&field](Text text) { field = text; });
  }

  CLI::Option* list(Text name, Text kind, std::vector<std::string>& field, Text help) {
    return values(name, kind, help, [&field](Text text) { field.push_back(text); });
  }

  void positional(Text name, Path& field, Text help) { text(name, "", field, help)->required(); }

  template <class Number>
  CLI::Option* number(Text name, Number& field, Text help, std::type_identity_t<Number> least,
                      std::type_identity_t<Number> most = std::numeric_limits<Number>::max()) {
    return value(name, "N", help,
                 [=, &field](Text text) { field = to_number(text, name, least, most); });
  }

  /// `names` are in the order of the enumerators, and the first is the default.
  template <class Enum>
  void choice(Text name, Enum& field, const std::vector<std::string>& names, Text help) {
    value(name, "NAME",
          fmt::format("{}: {} (default {})", help, CLI::detail::join(names, ", "), names[0]),
          [=, &field](Text text) {
            const auto found = std::ranges::find(names, text);
            if (found == names.end()) {
              throw CLI::ValidationError(
                  name, fmt::format("'{}' is not one of {}", text, CLI::detail::join(names, ", ")));
            }
            field = static_cast<Enum>(found - names.begin());
          });
  }

  template <class Field>
  CLI::Option* flag(Text name, Field& field, Text help, Field set_to = true) {
    return app_.add_flag_callback(name, [&field, set_to] { field = set_to; }, help);
  }

  /// The options that close every command's list.
  void common(bool* json = nullptr) {
    section("General");
    if (json != nullptr) flag("--json", *json, "Print one JSON object");
    number("--threads", invocation_.threads, "Use at most N threads (default all cores)", 0, 4096);
    flag("-v,--verbose", invocation_.verbosity, "Log each stage's time", Verbosity::kVerbose);
    flag("-q,--quiet", invocation_.verbosity, "Show no warnings or progress", Verbosity::kQuiet);
  }

 private:
  Invocation& invocation_;
  CLI::App& app_;
};

void add_image_options(Command& c, Preprocessing& images) {
  c.section("Image files, as (pixel * scale - mean) / std");
  c.value("--mean", "R,G,B", "One value, or one for each channel in the model's order (default 0)",
          [&](Text text) { images.mean = to_numbers(text, "--mean", -1e6F, 1e6F); });
  c.value("--std", "R,G,B", "The deviation, likewise (default 1)",
          [&](Text text) { images.deviation = to_numbers(text, "--std", 1e-6F, 1e6F); });
  c.number("--pixel-scale", images.scale, "The scale (default 1/255, or 1/65535 for 16 bits)",
           1e-6F, 1e6F)
      ->type_name("X");
  auto* resize = c.number("--resize", images.resize,
                          "Scale the shorter side to N, then crop the centre (default: just cover "
                          "the input)",
                          1, 1 << 14);
  c.flag("--no-crop", images.crop, "Stretch the whole image to the input", false)->excludes(resize);
  c.flag("--bgr", images.bgr, "The model takes blue first");
}

void add_plan_options(Command& c, PlanOptions& plan) {
  c.section("Plan");
  c.choice("--objective", plan.objective, {"latency", "energy", "traffic", "activations", "edp"},
           "What to minimize");
  c.choice("--schedule", plan.schedule, {"auto", "threshold", "layerwise"}, "How to form groups");
  c.number("--size-threshold", plan.size_threshold,
           fmt::format("'threshold' streams a layer with at least N input bytes (default {})",
                       plan.size_threshold),
           0);
  c.number("--weight-threshold", plan.weight_threshold,
           fmt::format("and fewer than N weights (default {})", plan.weight_threshold), 0);
  c.choice("--mapping", plan.mapping, {"auto", "im2col", "sdk", "block"},
           "How kernels fill arrays");
  c.number("--batch", plan.batch, "Put N samples in one program (default 1)", 1, 1024);
  c.flag("--steady", plan.steady,
         "Keep weights and code on the chip between runs, and count a further run");
}

void add_compile(CLI::App& app, Invocation& invocation) {
  Command c(app, invocation, "compile", "Compile an ONNX model to a program",
            "  cimc compile net.onnx --calib calib.npz -o net.cim\n"
            "  cimc compile net.onnx --timing-only --target pcm-64 --set sram.kib=1024 -o net.cim\n"
            "  cimc compile net.onnx --calib images/ --resize 256 --mean 0.485,0.456,0.406 \\\n"
            "      --std 0.229,0.224,0.225 -o net.cim");
  auto& a = c.calls(compile);
  c.positional("MODEL.onnx", a.model, "The model");
  c.text("-o,--output", "OUT.cim", a.output, "The program to write")->required();
  c.text("--calib", "DATA", a.calibration,
         "Samples to quantize with: .npz, .npy, .pb, or a folder of those or of images");
  auto* timing_only = c.flag("--timing-only", a.quantize.timing_only,
                             "Give cycles and energy alone, without data or even weights");
  c.text("--target", "NAME|FILE", a.target, "The chip (default sram-edge; see cimc targets)");
  c.list("--set", "KEY=VALUE", a.settings, "Change a key of the target, as in sram.kib=256");
  c.values("--shape", "INPUT=DIMS", "Fix an input's dynamic dimensions, as in x=1,3,224,224",
           [&a](Text text) {
             const size_t equals = text.rfind('=');
             a.quantize.shapes[equals == text.npos ? "" : text.substr(0, equals)] =
                 to_shape(text.substr(equals + 1));
           });
  c.values("--constant", "INPUT=VALUE", "Make an input a constant: numbers, true, false or an .npy",
           [&a](Text text) {
             const size_t equals = text.rfind('=');
             if (equals == text.npos) {
               throw CLI::ValidationError(
                   "--constant", fmt::format("'{}' is not INPUT=VALUE, as in sr=16000", text));
             }
             a.quantize.constants[text.substr(0, equals)] = to_constant(text.substr(equals + 1));
           });
  c.list("--on-host", "PATTERN", a.quantize.on_host,
         "Run the nodes of these names in float on the host, as in '/head/*'");
  c.flag("--strict", a.quantize.strict, "Refuse a model that needs the host");
  c.text("--emit-onnx", "FILE", a.emit_onnx, "Write the quantized model, which the chip equals")
      ->excludes(timing_only);
  c.flag("--layers", a.layers, "Add a line for each layer to the summary");
  add_plan_options(c, a.plan);
  add_image_options(c, a.quantize.preprocessing);
  c.common(&a.json);
}

void add_chip_options(Command& c, RunOptions& options) {
  c.section("Analog targets");
  c.flag("--ideal", options.simulator.ideal, "Turn off all analog effects");
  c.number("--seed", options.simulator.seed, "Pick the chip and its noise (default 0)", 0);
  c.value("--age", "TIME", "Time since programming: seconds, or as in 10min, 2h, 30d, 1y",
          [&](Text text) { options.simulator.age_seconds = to_seconds(text); });
  c.list("--set", "KEY=VALUE", options.settings, "Change an analog key, as in analog.adc_bits=6");
}

CLI::Option* add_score_option(Command& c, RunOptions& options) {
  return c.text("--score", "OUTPUT", options.scored_output,
                "The output to score (default: the one that fits the labels)");
}

void add_run(CLI::App& app, Invocation& invocation) {
  Command c(app, invocation, "run",
            "Simulate a program: cycles and energy, and values for an input",
            "  cimc run net.cim --trace trace.json\n"
            "  cimc run net.cim --input test.npz -o outputs.npz --labels labels.txt\n"
            "  cimc run net.cim --input test.npz -o outputs.npz --save-tensor '*conv1*'\n"
            "  cimc run pcm.cim --input test.npz --labels labels.txt --age 30d --trials 10");
  auto& a = c.calls(run);
  c.positional("PROGRAM.cim", a.program, "The program");
  auto* input = c.text("--input", "DATA", a.input, "Samples, in any form that --calib takes");
  auto* output = c.text("-o,--output", "OUT.npz", a.output, "Write the outputs")->needs(input);
  auto* labels =
      c.text("--labels", "FILE", a.labels, "Score top-1 against text or an array")->needs(input);
  add_score_option(c, a.options)->needs(labels);
  c.text("--trace", "FILE", a.trace, "Write a Chrome trace, for Perfetto");
  auto* save = c.list("--save-tensor", "LAYER", a.saved_tensors,
                      "Add a layer's output to OUT.npz, by name, tensor, number or pattern");
  save->needs(output);
  c.flag("--codes", a.codes, "Save those as the chip's codes, channels last")->needs(save);
  c.text("--vectors", "FOLDER", a.vectors,
         "Write memory images before and after the first sample, for $readmemh")
      ->needs(input);
  add_chip_options(c, a.options);
  c.number("--trials", a.trials, "Score N chips, from the seed up", 1, 100000)->needs(labels);
  c.common(&a.json);
}

void add_check(CLI::App& app, Invocation& invocation) {
  Command c(app, invocation, "check", "Compare a program with its float model, layer by layer",
            "  cimc check net.onnx net.cim --input test.npz\n"
            "  cimc check net.onnx pcm.cim --input images/ --labels labels.txt --age 1y");
  auto& a = c.calls(check);
  c.positional("MODEL.onnx", a.model, "The model that was compiled");
  c.positional("PROGRAM.cim", a.program, "The program");
  c.text("--input", "DATA", a.input, "Samples, in any form that --calib takes")->required();
  auto* labels = c.text("--labels", "FILE", a.labels, "Score top-1 against text or an array");
  add_score_option(c, a.options)->needs(labels);
  add_chip_options(c, a.options);
  c.number(
      "--analog-samples", a.analog_samples,
      fmt::format("Try each effect and layer alone on N samples (default {})", a.analog_samples), 1,
      100000);
  c.common(&a.json);
}

void add_dump(CLI::App& app, Invocation& invocation) {
  Command c(app, invocation, "dump", "Show what is in a program",
            "  cimc dump net.cim --layers\n"
            "  cimc dump net.cim --code --group 2 --engine array --core 0\n"
            "  cimc dump net.cim --memory --json\n"
            "  cimc dump net.cim --asm > net.s");
  auto& a = c.calls(dump);
  c.positional("PROGRAM.cim", a.program, "The program");
  c.section("Views (default: the summary)");
  std::vector<CLI::Option*> views;
  const auto view = [&](Text name, DumpView which, Text help) {
    CLI::Option* option = c.flag(name, a.options.view, help, which);
    for (CLI::Option* other : views) option->excludes(other);
    views.push_back(option);
  };
  view("--graph", DumpView::kGraph, "The quantized graph");
  view("--layers", DumpView::kLayers, "Each layer's mapping, cost and limit");
  view("--groups", DumpView::kGroups, "The groups, their line buffers and split ranges");
  view("--arrays", DumpView::kArrays, "Where each sub-operator sits, and when");
  view("--memory", DumpView::kMemory, "Addresses and lifetimes in DRAM and the SRAM");
  view("--code", DumpView::kCode, "Each instruction as it runs, with its cycle and its layer");
  view("--asm", DumpView::kAssembly, "All of the program, as text for cimc asm");
  c.section("Filters");
  DumpFilter& filter = a.options.filter;
  const auto numbers = [&](Text name, std::vector<int64_t>& field, Text help) {
    c.values(name, "N", help, [name, &field](Text text) {
      field.append_range(to_numbers<int64_t>(text, name, 0, INT32_MAX));
    });
  };
  c.list("--layer", "LAYER", filter.layers, "By name, tensor, number or pattern");
  numbers("--group", filter.groups, "By number");
  numbers("--core", filter.cores, "By number");
  c.list("--engine", "NAME", filter.engines,
         "fetch, load, store, feed, write, array or vector; or one core's, as in array0");
  c.common(&a.options.json);
}

void add_assemble(CLI::App& app, Invocation& invocation) {
  Command c(app, invocation, "asm", "Turn text into a program, and verify it",
            "  cimc dump net.cim --asm > net.s && cimc asm net.s -o same.cim");
  auto& a = c.calls(assemble);
  c.positional("FILE.s", a.source, "The text");
  c.text("-o,--output", "OUT.cim", a.output, "The program to write")->required();
  c.common();
}

void add_diff(CLI::App& app, Invocation& invocation) {
  Command c(app, invocation, "diff", "Compare two programs' cycles, energy and traffic",
            "  cimc diff small-sram.cim large-sram.cim");
  auto& a = c.calls(diff);
  c.positional("A.cim", a.before, "The baseline");
  c.positional("B.cim", a.after, "The other program");
  c.common(&a.json);
}

void add_report(CLI::App& app, Invocation& invocation) {
  Command c(app, invocation, "report", "Write one HTML page about a program",
            "  cimc report net.cim -o net.html --csv layers.csv");
  auto& a = c.calls(report);
  c.positional("PROGRAM.cim", a.program, "The program");
  c.text("-o,--output", "FILE.html", a.output, "The page to write")->required();
  c.text("--csv", "FILE.csv", a.csv, "Write the layer table too");
  c.common();
}

void add_listings(CLI::App& app, Invocation& invocation) {
  Command t(app, invocation, "targets", "List the built-in targets, or print one's file",
            "  cimc targets\n"
            "  cimc targets sram-edge --set cores.count=16 > mine.toml");
  auto& listing = t.calls(targets);
  auto* name = t.text("TARGET", "", listing.target, "A built-in target or a file");
  t.list("--set", "KEY=VALUE", listing.settings, "Change a key")->needs(name);
  t.flag("--json", listing.json, "Print one JSON object");

  Command o(app, invocation, "ops", "List the operators that run on the accelerator", "  cimc ops");
  auto& table = o.calls(ops);
  o.flag("--json", table.json, "Print one JSON object")
      ->excludes(o.flag("--markdown", table.markdown, "Print a Markdown table"));
}

class HelpFormatter final : public CLI::Formatter {
 public:
  HelpFormatter() {
    column_width(30);
    right_column_width(68);
    enable_footer_formatting(false);
  }
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_type_name().empty() ? "" : " " + option->get_type_name();
  }
};

}  // namespace

Invocation parse_command_line(int argc, char** argv) {
  Invocation invocation;
  CLI::App app("Compiles ONNX models for compute-in-memory accelerators, and simulates them.",
               "cimc");
  app.formatter(std::make_shared<HelpFormatter>());
  app.set_version_flag("--version", "cimc " CIMC_VERSION);
  app.require_subcommand(0, 1);
  for (const auto add : {add_compile, add_run, add_check, add_dump, add_assemble, add_diff,
                         add_report, add_listings}) {
    add(app, invocation);
  }
  app.footer(
      "Examples:\n"
      "  cimc compile net.onnx --calib calib.npz -o net.cim\n"
      "  cimc run net.cim --input test.npz -o outputs.npz\n"
      "  cimc run --help\n\n"
      "The Python package adds the commands cimc-sweep and cimc-zoo.");
  try {
    app.parse(argc, argv);
    if (invocation.command) return invocation;
    std::fputs(app.help().c_str(), stderr);
  } catch (const CLI::Success& request) {
    return {.status = app.exit(request)};
  } catch (const CLI::ParseError& error) {
    const auto used = app.get_subcommands();
    fmt::print(stderr, "cimc: error: {}; see cimc {}--help\n", printable(error.what()),
               used.empty() ? "" : used[0]->get_name() + ' ');
  }
  return {.status = kBadUsage};
}

}  // namespace cimc::inline tools::cli
