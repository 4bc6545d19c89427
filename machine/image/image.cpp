#include "machine/image/image.h"

#include <algorithm>
#include <bit>
#include <map>
#include <ranges>

#include "machine/format/bytes.h"
#include "machine/image/calls.h"

namespace cimc::inline machine {
namespace {

/// The header has a count and an address for each list. The list of routines follows it.
enum HeaderWord : uint8_t { kMagic, kRoutines, kLayers, kLayerList, kSubs, kSubList, kHeaderWords };
constexpr Word kMagicWord = 0x4D494D43;  // "CMIM"

enum SubWord : uint8_t { kTile, kFirstRow, kFirstCol, kSize, kInChannel, kAdcRange, kSubWords };
constexpr Bits kSubRows{16, 16}, kSubCols{0, 16};
static_assert(kSubWords * kWordBytes == kSubOperatorBytes);

class ImageBuilder {
 public:
  ImageBuilder(const Program& program, Part part) : program_(program), part_(part) {}

  ProgramImage build() && {
    const std::vector<const Segment*> segments = segments_of(program_);
    image_.header = reserve(kHeaderWords + 1 + std::ssize(segments));
    words_[kMagic] = kMagicWord;
    words_[kRoutines] = 1 + segments.size();
    if (part_ == Part::kImage) add_tables();
    for (size_t i = 0; i < segments.size(); ++i) {
      image_.segments.push_back(add_routine(1 + i, segments[i]->queues));
    }
    image_.prologue = add_routine(0, program_.prologue);
    return std::move(image_);
  }

 private:
  int64_t here() const { return std::ssize(words_); }

  Range reserve(int64_t count) {
    words_.resize(here() + count);
    return {here() - count, here()};
  }

  /// Each layer's tiles and the entries of the sub-operators lie in the order of their numbers,
  /// which is about that of their use.
  void add_tables() {
    words_[kLayers] = program_.layers.size();
    words_[kLayerList] = image_.layer_list = here();
    reserve(std::ssize(program_.layers));
    for (int64_t entry = image_.layer_list; const LayerParameters& layer : program_.layers) {
      words_[entry++] = here();
      image_.layers.push_back(encode_layer(layer, words_));
    }
    add_tiles();
    words_[kSubs] = program_.sub_operators.size();
    words_[kSubList] = here();
    for (const auto& [sub, placed] : std::views::zip(program_.sub_operators, image_.subs)) {
      placed.entry = reserve(kSubWords);
      Word* const entry = &words_[placed.entry.begin];
      const auto size = [](Range range) { return Word(range.end) - Word(range.begin); };
      entry[kTile] = placed.tile.begin;
      entry[kFirstRow] = sub.rows.begin;
      entry[kFirstCol] = sub.cols.begin;
      entry[kSize] = kSubRows.pack(size(sub.rows)) | kSubCols.pack(size(sub.cols));
      entry[kInChannel] = sub.in_channel;
      entry[kAdcRange] = std::bit_cast<Word>(sub.adc_range);
    }
  }

  void add_tiles() {
    std::map<std::pair<int64_t, Tile>, Range> tiles;
    for (const SubOperator& sub : program_.sub_operators) {
      const auto [tile, is_new] = tiles.try_emplace({sub.layer, sub.tile}, here());
      if (is_new) {
        encode_tile(sub, words_);
        tile->second.end = here();
      }
      image_.subs.push_back({.tile = tile->second});
    }
  }

  /// A directory is a number of engines, then the address of each one's queue, and of their end.
  ProgramImage::Routine add_routine(size_t number, const std::vector<Queue>& queues) {
    int64_t engines = std::ssize(queues);
    while (engines > 0 && queues[engines - 1].empty()) --engines;
    words_[kHeaderWords + number] = here();
    ProgramImage::Routine routine{.directory = reserve(engines + 2)};
    int64_t entry = routine.directory.begin;
    words_[entry++] = engines;
    for (EngineId engine = 0; engine < engines; ++engine) {
      words_[entry++] = here();
      routine.queues.push_back(add_queue(queues[engine], engine));
    }
    words_[entry] = here();
    image_.code_words += here() - routine.directory.end;
    return routine;
  }

  ProgramImage::Code add_queue(const Queue& queue, EngineId engine) {
    ProgramImage::Code code{.words = {here(), here()}, .first_part = {0}};
    if (queue.empty()) return code;
    const QueueCommands commands = encode_queue(queue, engine, part_, program_.layers);
    if ((command_count_ += std::ssize(commands.words)) > kMaxCommands) {
      throw Error("the program", "its image has too many commands", "use a smaller model");
    }
    const std::vector<CodePacker::Placed> placed = packer_.append(commands.words);
    for (int64_t i = 0; const int64_t end : commands.ends) {
      int64_t& reads = code.words_read.emplace_back();
      const auto read = [&](int64_t address) {
        const bool adjoins =
            std::ssize(code.parts) > code.first_part.back() && code.parts.back().end == address;
        (adjoins ? code.parts.back() : code.parts.emplace_back(address)).end = address + 1;
        if (address == code.words.end) ++code.words.end;
        reads += commands.runs[i];
      };
      for (; i < end; ++i) {
        if (placed[i].starts_call) read(code.words.end);
        read(placed[i].address);
      }
      code.first_part.push_back(static_cast<int32_t>(code.parts.size()));
    }
    return code;
  }

  const Program& program_;
  Part part_;
  ProgramImage image_;
  std::vector<Word>& words_ = image_.words;
  CodePacker packer_{words_};
  int64_t command_count_ = 0;
};

/// Words that nothing vouches for.
class ImageView {
 public:
  ImageView(std::span<const Word> words, std::string_view where) : words_(words), where_(where) {}

  std::span<const Word> at(int64_t address, int64_t count) const {
    require(count >= 0 && address + count <= std::ssize(words_), "an address leaves its image");
    return words_.subspan(address, count);
  }
  std::span<const Word> from(int64_t address) const {
    return at(address, std::ssize(words_) - address);
  }
  Word operator[](int64_t address) const { return at(address, 1)[0]; }

  /// The commands of one engine in a routine.
  std::vector<Word> commands(int64_t routine, EngineId engine) {
    if (words_.empty() || engine >= engines(routine)) return {};
    const auto ends = at(int64_t{(*this)[kHeaderWords + routine]} + 1 + engine, 2);
    at(ends[0], int64_t{ends[1]} - ends[0]);
    return expand_calls(words_, {ends[0], ends[1]}, command_budget_, where_);
  }
  int64_t engines(int64_t routine) const { return (*this)[(*this)[kHeaderWords + routine]]; }

  void require(bool holds, std::string_view cause) const {
    if (!holds) refuse_malformed(where_, cause);
  }

 private:
  std::span<const Word> words_;
  std::string_view where_;
  int64_t command_budget_ = kMaxCommands;
};

void read_tables(const ImageView& image, Program& program, std::string_view where) {
  int64_t budget = kMaxTableEntries;
  for (const Word address : image.at(image[kLayerList], image[kLayers])) {
    program.layers.push_back(decode_layer(image.from(address), budget, where));
  }
  const auto entries = image.at(image[kSubList], int64_t{image[kSubs]} * kSubWords);
  for (const auto entry : entries | std::views::chunk(int64_t{kSubWords})) {
    const auto number = [&](SubWord word) { return static_cast<int32_t>(entry[word]); };
    SubOperator& sub = program.sub_operators.emplace_back();
    decode_tile(image.from(entry[kTile]), sub, where);
    sub.rows = Range{0, kSubRows.get(entry[kSize])}.shifted(number(kFirstRow));
    sub.cols = Range{0, kSubCols.get(entry[kSize])}.shifted(number(kFirstCol));
    sub.in_channel = number(kInChannel);
    sub.adc_range = std::bit_cast<float>(entry[kAdcRange]);
  }
}

}  // namespace

ProgramImage build_image(const Program& program, Part part) {
  return ImageBuilder(program, part).build();
}

void read_image(std::span<const Word> image_words, std::span<const Word> note_words,
                Program& program, std::string_view where) {
  ImageView image(image_words, where), notes(note_words, where);
  std::vector<std::vector<Queue>*> routines{&program.prologue};
  for (auto& step : program.steps) {
    if (auto* segment = std::get_if<Segment>(&step)) routines.push_back(&segment->queues);
  }
  image.require(image[kMagic] == kMagicWord, "its image has no header");
  image.require(image[kRoutines] == routines.size(), "its image does not have its segments");
  read_tables(image, program, where);

  const int64_t engines = engine_count(program.target.cores.count);
  CodeBudget budget;
  for (int64_t routine = 0; routine < std::ssize(routines); ++routine) {
    image.require(image.engines(routine) <= engines,
                  "it has code for engines that its target lacks");
    std::vector<Queue>& queues = *routines[routine];
    queues.resize(engines);
    for (EngineId engine = 0; engine < image.engines(routine); ++engine) {
      queues[engine] =
          decode_queue(image.commands(routine, engine), notes.commands(routine, engine), engine,
                       program.layers, budget, where);
    }
  }
}

int64_t code_bytes(const Program& program) { return build_image(program).code_words * kWordBytes; }

}  // namespace cimc::inline machine
