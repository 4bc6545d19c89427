#pragma once

// The commands, apart from the parser: CLI11 is slow to compile. Each ends in `finish`.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tools/driver.h"
#include "tools/inspect/dump.h"

namespace cimc::inline tools::cli {

using Path = std::filesystem::path;

struct CompileArguments {
  Path model, output;
  std::optional<Path> calibration, emit_onnx;
  std::string target = "sram-edge";
  std::vector<std::string> settings;
  QuantizeOptions quantize;
  PlanOptions plan;
  bool layers = false, json = false;
};
void compile(const CompileArguments& arguments);

struct RunArguments {
  Path program;
  std::optional<Path> input, output, labels, trace, vectors;
  RunOptions options;
  int64_t trials = 1;
  std::vector<std::string> saved_tensors;
  bool codes = false, json = false;
};
void run(const RunArguments& arguments);

struct CheckArguments {
  Path model, program, input;
  std::optional<Path> labels;
  RunOptions options;
  int64_t analog_samples = 8;
  bool json = false;
};
void check(const CheckArguments& arguments);

struct DumpArguments {
  Path program;
  DumpOptions options;
};
void dump(const DumpArguments& arguments);

struct AssembleArguments {
  Path source, output;
};
void assemble(const AssembleArguments& arguments);

struct DiffArguments {
  Path before, after;
  bool json = false;
};
void diff(const DiffArguments& arguments);

struct ReportArguments {
  Path program, output;
  std::optional<Path> csv;
};
void report(const ReportArguments& arguments);

struct TargetsArguments {
  std::optional<std::string> target;
  std::vector<std::string> settings;
  bool json = false;
};
void targets(const TargetsArguments& arguments);

struct OpsArguments {
  bool markdown = false, json = false;
};
void ops(const OpsArguments& arguments);

}  // namespace cimc::inline tools::cli
