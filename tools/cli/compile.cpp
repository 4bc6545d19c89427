#include "support/log.h"
#include "tools/api/side_by_side.h"
#include "tools/api/target_advice.h"
#include "tools/cli/commands.h"
#include "tools/cli/outputs.h"

namespace cimc::inline tools::cli {

void compile(const CompileArguments& arguments) {
  const Target target = load_target(arguments.target, arguments.settings);
  advise_on_target(target, arguments.settings);
  const bool built_in = builtin_target_text(arguments.target).has_value();
  Outputs outputs({arguments.model, arguments.calibration,
                   built_in ? std::optional<Path>{} : arguments.target});
  OutputFile& program_file = outputs.open(arguments.output, {".cim"});
  OutputFile* onnx_file = outputs.open(arguments.emit_onnx, {".onnx", ".pb"});

  QuantizeOptions options = arguments.quantize;
  options.calibration = arguments.calibration;
  options.must_fit = target;
  const QuantizedModel model = QuantizedModel::from(arguments.model, options);
  for (const std::string& file : model.weight_files()) outputs.add_input(file);

  std::optional<CompiledModel> compiled;
  run_side_by_side([&] { compiled = model.compile(target, arguments.plan); },
                   [&] {
                     if (onnx_file != nullptr) onnx_file->write(model.export_onnx());
                   });
  run_side_by_side([&] { compiled->statistics(); },
                   [&] {
                     const Progress progress("writing");
                     program_file.write(encode_program(compiled->program()));
                   });
  outputs.commit();
  finish(arguments.json ? to_json(compiled->statistics())
                        : to_summary(compiled->statistics(), arguments.layers));
}

}  // namespace cimc::inline tools::cli
