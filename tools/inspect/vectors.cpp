#include "tools/inspect/vectors.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <span>

#include "machine/asm/assembly.h"
#include "machine/image/image.h"
#include "support/log.h"
#include "tools/api/simulate.h"

namespace cimc::inline tools {
namespace {

using Bytes = std::span<const std::byte>;

void write_hex(OutputFile& file, std::string_view comment, int64_t address, Bytes bytes) {
  constexpr size_t kPerLine = 16, kPerWrite = 4096 * kPerLine;
  constexpr std::string_view kDigits = "0123456789abcdef";
  file.write(fmt::format("// {}: {} bytes\n@{:x}\n", comment, bytes.size(), address));
  std::string text(3 * std::min(bytes.size(), kPerWrite), ' ');
  for (const auto chunk : bytes | std::views::chunk(kPerWrite)) {
    char* const out = text.data();
    for (size_t i = 0; i < chunk.size(); ++i) {
      out[3 * i] = kDigits[std::to_integer<int>(chunk[i]) >> 4];
      out[3 * i + 1] = kDigits[std::to_integer<int>(chunk[i]) & 15];
      if ((i + 1) % kPerLine == 0) out[3 * i + 2] = '\n';
    }
    out[3 * chunk.size() - 1] = '\n';
    file.write({out, 3 * chunk.size()});
  }
}

void write_whole(OutputFile& file, std::string_view comment, Bytes bytes) {
  write_hex(file, comment, 0, bytes);
  file.close();
}

/// A word on each line, and a comment where the tables and each queue begin.
void write_image(OutputFile& file, const Program& program) {
  const ProgramImage image = build_image(program);
  std::map<int64_t, std::string> comments;
  const auto name_routine = [&](const ProgramImage::Routine& routine, std::string_view name) {
    comments[routine.directory.begin] = fmt::format("{}, directory", name);
    for (const auto& [engine, queue] : std::views::enumerate(routine.queues)) {
      if (queue.words.empty()) continue;
      comments[queue.words.begin] = fmt::format("{}, {}", name, engine_name(engine));
    }
  };
  for (const auto& [number, layer] : std::views::enumerate(image.layers)) {
    comments[layer.head.begin] = fmt::format("layer {}", number);
  }
  if (!image.subs.empty()) {
    comments[image.subs[0].tile.begin] = "tiles";
    comments[image.subs[0].entry.begin] = "sub-operators";
  }
  for (const auto& [number, segment] : std::views::enumerate(image.segments)) {
    name_routine(segment, fmt::format("segment {}", number));
  }
  name_routine(image.prologue, "prologue");

  file.write(fmt::format("// image: {} words\n@0\n", image.words.size()));
  for (const auto& [address, word] : std::views::enumerate(image.words)) {
    if (const auto comment = comments.find(address); comment != comments.end()) {
      file.write(fmt::format("// {}\n", comment->second));
    }
    file.write(fmt::format("{:08x}\n", word));
  }
  file.close();
}

void write_preloaded_arrays(OutputFile& file, const Program& program) {
  const Target& target = program.target;
  std::map<int64_t, std::vector<Preload>> by_array;
  for (const Preload& preload : program.preloads) {
    by_array[preload.core * target.cores.arrays + preload.seat.array].push_back(preload);
  }
  for (const auto& [number, preloads] : by_array) {
    std::vector<int8_t> cells(target.array.rows * target.array.cols);
    for (const auto& [core, seat, src] : preloads) {
      const SubOperator& sub = program.sub_operators[seat.sub];
      for_each_weight_run(
          sub.tile, sub.rows, sub.cols, [&](int64_t row, Range cols, int64_t offset) {
            const int64_t cell = (seat.row + row - sub.rows.begin) * target.array.cols + seat.col +
                                 cols.begin - sub.cols.begin;
            std::copy_n(&program.weights[src + offset], cols.size(), &cells[cell]);
          });
    }
    write_hex(file, fmt::format("core {}, array {}", preloads[0].core, preloads[0].seat.array),
              number * std::ssize(cells), std::as_bytes(std::span(cells)));
  }
  file.close();
}

}  // namespace

bool is_vector_file(const std::string& name) {
  // Release 0.1 wrote the code of each segment to a file of its own.
  constexpr const char* kPatterns[] = {"segment*[0-9]_[ds]ram_before.hex",
                                       "segment*[0-9]_[ds]ram_after.hex",
                                       "segment*[0-9]_code.hex",
                                       "image.hex",
                                       "weights.hex",
                                       "arrays.hex"};
  return std::ranges::any_of(
      kPatterns, [&](const char* pattern) { return fnmatch(pattern, name.c_str(), 0) == 0; });
}

void write_vectors(const CompiledModel& model, const Data& inputs, const RunOptions& options,
                   const std::function<OutputFile&(const std::string&)>& open) {
  const Progress progress("writing test vectors");
  const Program& program = model.program();
  SimulatorOptions chip = simulator_options(model, options);
  const auto reader = open_data(inputs, program.inputs, program.preprocessing);
  std::vector<Tensors> batch;
  while (std::ssize(batch) < program.batch) {
    std::optional<Tensors> sample = reader->next();
    if (!sample) break;
    batch.push_back(*std::move(sample));
  }
  chip.observe_memories = [&](const MemoryImages& images) {
    const std::string_view when = images.after ? "after" : "before";
    for (const auto& [name, bytes] :
         {std::pair("dram", images.dram), std::pair("sram", images.sram)}) {
      write_whole(open(fmt::format("segment{}_{}_{}.hex", images.segment, name, when)),
                  fmt::format("{} {} segment {}", name, when, images.segment),
                  std::as_bytes(bytes));
    }
  };
  SampleList samples(batch);
  Simulator(program, chip).run(samples, [](const SampleResult&) {});

  write_image(open("image.hex"), program);
  if (program.target.array.rewritable) {
    write_whole(open("weights.hex"), "weights", std::as_bytes(std::span(program.weights)));
  } else {
    write_preloaded_arrays(open("arrays.hex"), program);
  }
}

}  // namespace cimc::inline tools
