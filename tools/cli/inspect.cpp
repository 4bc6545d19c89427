#include "machine/asm/assembly.h"
#include "machine/asm/lexer.h"
#include "support/data/labels.h"
#include "support/error.h"
#include "support/text.h"
#include "tools/api/side_by_side.h"
#include "tools/cli/commands.h"
#include "tools/cli/outputs.h"
#include "tools/inspect/check.h"
#include "tools/inspect/diff.h"
#include "tools/report/report.h"

namespace cimc::inline tools::cli {
namespace {

/// A bare CR becomes a line end, or a comment would run on through the lines after it.
std::string read_assembly(const Path& path) {
  std::string text = decode_text(read_file(path));
  for (size_t at = 0; (at = text.find('\r', at)) != std::string::npos; ++at) {
    if (text[at + 1] != '\n') text[at] = '\n';
  }
  if (Lexer(text, path.native()).done()) {
    throw Error(path.string(), "is empty, or holds only comments",
                "give assembly, as `cimc dump --asm` prints it");
  }
  return text;
}

}  // namespace

void check(const CheckArguments& arguments) {
  const CheckResult result = check_accuracy(arguments.model, CompiledModel::load(arguments.program),
                                            {.input = arguments.input,
                                             .labels = arguments.labels,
                                             .run = arguments.options,
                                             .analog_samples = arguments.analog_samples});
  finish(arguments.json ? to_json(result) : to_text(result));
}

void dump(const DumpArguments& arguments) {
  dump_program(arguments.program, arguments.options, print);
  finish();
}

void assemble(const AssembleArguments& arguments) {
  Outputs outputs({arguments.source});
  OutputFile& file = outputs.open(arguments.output, {".cim"});
  const std::string where = arguments.source.string();
  const CompiledModel model(cimc::assemble(read_assembly(arguments.source), where), where);
  file.write(encode_program(model.program()));
  outputs.commit();
  finish();
}

void diff(const DiffArguments& arguments) {
  Statistics before, after;
  run_side_by_side([&] { before = CompiledModel::load(arguments.before).statistics(); },
                   [&] { after = CompiledModel::load(arguments.after).statistics(); });
  const DiffFiles files{arguments.before.string(), arguments.after.string()};
  finish(arguments.json ? diff_json(before, after, files) : diff_text(before, after, files));
}

void report(const ReportArguments& arguments) {
  Outputs outputs({arguments.program});
  OutputFile& page = outputs.open(arguments.output, {".html", ".htm"});
  OutputFile* csv = outputs.open(arguments.csv, {".csv", ".txt"});
  const CompiledModel model = CompiledModel::load(arguments.program);
  page.write(report_page(model));
  if (csv != nullptr) csv->write(layer_csv(model.statistics()));
  outputs.commit();
  finish();
}

}  // namespace cimc::inline tools::cli
