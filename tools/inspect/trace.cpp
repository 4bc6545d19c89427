#include "tools/inspect/trace.h"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <cmath>

#include "machine/asm/assembly.h"
#include "support/log.h"
#include "tools/inspect/layers.h"
#include "tools/stats/spans.h"
#include "tools/stats/summary.h"

namespace cimc::inline tools {
namespace {

constexpr int64_t kPlanProcess = 1, kDramProcess = 2, kFirstCoreProcess = 3;

/// Events are many, so they are formatted directly. Only names go through Json.
class TraceWriter {
 public:
  TraceWriter(OutputFile& file, double clock_mhz) : file_(file), cycle_ns_(1e3 / clock_mhz) {
    file_.write(R"({"displayTimeUnit":"ns","traceEvents":[)");
  }

  void name(std::string_view what, int64_t process, int64_t thread, std::string_view name) {
    separate();
    file_.write(
        fmt::format(R"({{"ph":"M","pid":{},"tid":{},"name":"{}_name","args":{{"name":{}}}}})",
                    process, thread, what, Json(name).compact()));
  }

  /// `name` and `arguments` are JSON. Viewers count whole nanoseconds, so both ends are rounded to
  /// those, and neighbours never overlap.
  void slice(int64_t process, int64_t thread, TimeSpan span, std::string_view name,
             std::string_view arguments) {
    const int64_t start = std::llround(span.start * cycle_ns_);
    const int64_t length = std::llround(span.end * cycle_ns_) - start;
    separate();
    line_.clear();
    fmt::format_to(
        fmt::appender(line_),
        FMT_COMPILE(
            R"({{"ph":"X","pid":{},"tid":{},"ts":{}.{:03},"dur":{}.{:03},"name":{},"args":{}}})"),
        process, thread, start / 1000, start % 1000, length / 1000, length % 1000, name, arguments);
    file_.write({line_.data(), line_.size()});
  }

  void finish() { file_.write("\n]}\n"); }

 private:
  void separate() { file_.write(std::exchange(first_, false) ? "\n" : ",\n"); }

  OutputFile& file_;
  double cycle_ns_;
  fmt::memory_buffer line_;
  bool first_ = true;
};

void write_groups(TraceWriter& trace, const Statistics& statistics) {
  constexpr int64_t kThread = 1;
  trace.name("process", kPlanProcess, kThread, "plan");
  trace.name("thread", kPlanProcess, kThread, "groups");
  double now = 0;
  for (int64_t index = 0; const GroupStatistics& group : statistics.groups) {
    const double start = std::exchange(now, now + static_cast<double>(group.cycles));
    trace.slice(kPlanProcess, kThread, {start, now},
                Json(fmt::format("{} {}", mode_name(group.stream), index++)).compact(),
                group_json(statistics, group).compact());
  }
}

}  // namespace

void write_trace(const CompiledModel& model, OutputFile& file) {
  const Program& program = model.program();
  TraceWriter trace(file, program.target.clock_mhz);
  write_groups(trace, model.statistics());
  const Progress progress("writing the trace");
  std::vector<std::string> names;
  for (const auto& layer : program.debug.layers) names.push_back(Json(layer.name).compact());

  for (EngineId engine = 0; engine < engine_count(program.target.cores.count); ++engine) {
    const bool on_core = engine >= kDramEngines;
    const int64_t process = on_core ? kFirstCoreProcess + core_of(engine) : kDramProcess;
    // Perfetto takes a thread whose number is its process's for that process's main thread.
    const int64_t thread = kFirstCoreProcess + program.target.cores.count + engine;
    if (unit_of(engine) == Unit::kFetch || unit_of(engine) == Unit::kFeed) {
      trace.name("process", process, thread,
                 on_core ? fmt::format("core {}", core_of(engine)) : "DRAM");
    }
    trace.name("thread", process, thread, engine_name(engine));
    for_each_instruction(program, model.spans(), engine, [&](const TimedInstruction& t) {
      const DebugInfo::Piece* piece = piece_of(program.debug, t.instruction);
      trace.slice(
          process, thread, t.span,
          piece ? names[t.layer] : fmt::format(R"("{}")", mnemonic(t.instruction.operation)),
          fmt::format(R"({{"op":"{}","index":{},"cycle":{},"range":"{}"}})",
                      mnemonic(t.instruction.operation), t.index, std::llround(t.span.start),
                      piece ? to_string(piece->box) : ""));
    });
  }
  trace.finish();
}

void write_trace(const CompiledModel& model, const std::filesystem::path& path) {
  OutputFile file(path);
  write_trace(model, file);
  file.commit();
}

}  // namespace cimc::inline tools
