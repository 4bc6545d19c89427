// The tags are part of the image. A new member takes a new one, and is one line here.

#include "machine/image/tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "machine/format/bytes.h"
#include "machine/format/members.h"

namespace cimc::inline machine {
namespace {

/// An entry's first word. The next holds a kNumber, or the value that a kRepeated list repeats.
enum class Form : uint8_t { kSmallNumber, kNumber, kRepeated, kList };
constexpr Bits kTag{26, 6}, kForm{24, 2}, kPayload{0, 24};
constexpr Word kTags = 64, kEndTag = 0;

/// Lists that are often constant by their nature may be stored as one value. The others are always
/// stored whole, so that a program for timing only, whose scales are made up, is as large.
constexpr bool kMayRepeat = true;

static_assert(kHasMembers<LayerParameters, 3> && kHasMembers<Epilogue, 15> &&
                  kHasMembers<Pool, 5> && kHasMembers<Window, 4> && kHasMembers<Resample, 3> &&
                  kHasMembers<Taps, 4> && kHasMembers<SubOperator, 6> && kHasMembers<Tile, 6> &&
                  kHasMembers<TileAxis, 7>,
              "give the new member a tag below");

void describe(auto& record, Epilogue& e) {
  using enum ListAxis;
  record.list(3, e.bias, kChannel);
  record.list(4, e.scale, kChannel);
  record.list(5, e.shift, kChannel);
  record.number(6, e.combine, 0, Combine::kMax);
  record.list(7, e.operand_zero, kChannel, kMayRepeat);
  record.list(8, e.operand_scale, kChannel);
  record.list(9, e.operand_shift, kChannel);
  record.list(10, e.slope, kChannel, kMayRepeat);
  record.list(11, e.low, kChannel, kMayRepeat);
  record.list(12, e.high, kChannel, kMayRepeat);
  record.list(13, e.table, kLookup);
  record.number(14, e.table_zero, 0);
  record.list(15, e.table_scale, kChannel);
  record.always(16, e.zero);
  record.number(17, e.bytes, 1);
}

// The tags from 48 on belong to the reduction.
void describe(auto&, Map&) {}

void describe(auto& record, Pool& pool) {
  record.number(48, pool.maximum, 0, true);
  for (Word tag = 49; Window* window : {&pool.y, &pool.x}) {
    record.number(tag++, window->kernel, 1);
    record.number(tag++, window->stride, 1);
    record.number(tag++, window->dilation, 1);
    record.number(tag++, window->pad_before, 0);
  }
  record.list(57, pool.row_divisors, ListAxis::kRow, kMayRepeat);
  record.list(58, pool.col_divisors, ListAxis::kCol, kMayRepeat);
}

void describe(auto& record, Resample& resample) {
  record.number(48, resample.phases, 1);
  for (Word tag = 49; Taps* taps : {&resample.y, &resample.x}) {
    const ListAxis axis = taps == &resample.y ? ListAxis::kRow : ListAxis::kCol;
    record.number(tag++, taps->taps, 1);
    record.list(tag++, taps->index, axis, kMayRepeat, taps->taps);
    record.list(tag++, taps->weight, axis, kMayRepeat, taps->taps);
    record.list(tag++, taps->phase, axis, kMayRepeat);
  }
}

constexpr Word kInputZeroTag = 2;

void describe(auto& record, LayerParameters& layer) {
  using Reduction = decltype(layer.reduction);
  size_t kind = layer.reduction.index();
  record.number(1, kind, 0, std::variant_size_v<Reduction> - 1);
  if (kind != layer.reduction.index()) {
    layer.reduction = std::array<Reduction, 3>{Map{}, Pool{}, Resample{}}[kind];
  }
  record.list(kInputZeroTag, layer.input_zero, ListAxis::kWhole, kMayRepeat);
  describe(record, layer.epilogue);
  std::visit([&](auto& reduction) { describe(record, reduction); }, layer.reduction);
}

void describe(auto& record, SubOperator& sub) {
  record.number(1, sub.layer, 0);
  record.number(2, sub.tile.groups, 1);
  record.number(3, sub.tile.in_channels, 1);
  record.number(4, sub.tile.out_channels, 1);
  record.number(5, sub.tile.bias_rows, 0);
  for (Word tag = 6; TileAxis* axis : {&sub.tile.y, &sub.tile.x}) {
    record.number(tag++, axis->kernel, 1);
    record.number(tag++, axis->stride, 1);
    record.number(tag++, axis->dilation, 1);
    record.number(tag++, axis->inputs, 1);
    record.number(tag++, axis->gap, 1);
    record.number(tag++, axis->advance, 1);
    record.number(tag++, axis->behind, 0);
  }
}

/// Shows a record to something that only looks at it.
template <class Record>
void show(auto& viewer, const Record& record) {
  describe(viewer, const_cast<Record&>(record));
}

template <class T>
Word word_of(T value) {
  Word word = 0;
  std::memcpy(&word, &value, sizeof value);
  return word;
}

class RecordWriter {
 public:
  explicit RecordWriter(std::vector<Word>& out) : out_(out), first_(std::ssize(out)) {}

  void number(Word tag, auto value, int32_t usual, auto... /*most*/) {
    if (static_cast<int32_t>(value) != usual) always(tag, static_cast<int32_t>(value));
  }

  /// For a number that depends on the data, which the record's size should not.
  void always(Word tag, int32_t value) {
    if (kPayload.holds_signed(value)) return put(tag, Form::kSmallNumber, value);
    put(tag, Form::kNumber, 0);
    out_.push_back(value);
  }

  template <class T>
  void list(Word tag, const std::vector<T>& values, ListAxis axis, bool may_repeat = false,
            int64_t entries_each = 1) {
    if (values.empty()) return;
    if (std::ssize(values) > kMaxListLength) {
      throw Error("the program", "a list in a layer's tables is too long", "use a smaller input");
    }
    const auto is_first = [&](T value) { return word_of(value) == word_of(values[0]); };
    if (may_repeat && std::ranges::all_of(values, is_first)) {
      put(tag, Form::kRepeated, std::ssize(values));
      return out_.push_back(word_of(values[0]));
    }
    put(tag, Form::kList, std::ssize(values));
    const int64_t bytes_each = std::clamp<int64_t>(entries_each, 1, kMaxNumber) * sizeof(T);
    lists_.push_back({tag, bytes_of(values.data(), values.size()), axis, bytes_each});
  }

  LayerWords finish() {
    put(kEndTag, Form::kSmallNumber, 0);
    LayerWords placed{.head = {first_, std::ssize(out_)}};
    for (const auto& [tag, bytes, axis, bytes_each] : lists_) {
      const Range words = Range{0, ceil_div(bytes.size(), kWordBytes)}.shifted(std::ssize(out_));
      out_.resize(words.end);
      bytes.copy(reinterpret_cast<char*>(&out_[words.begin]), bytes.size());
      if (tag == kInputZeroTag) placed.input_zero = words;
      placed.lists.push_back({words, axis, bytes_each});
    }
    return placed;
  }

 private:
  struct List {
    Word tag;
    std::string_view bytes;
    ListAxis axis;
    int64_t bytes_each;
  };

  void put(Word tag, Form form, int64_t payload) {
    out_.push_back(kTag.pack(tag) | kForm.pack(static_cast<Word>(form)) | kPayload.pack(payload));
  }

  std::vector<Word>& out_;
  int64_t first_;
  std::vector<List> lists_;
};

/// Entries come in the order in which the record is described, which is that of their tags.
class RecordReader {
 public:
  RecordReader(std::span<const Word> words, int64_t& budget, std::string_view where)
      : head_(bytes_of(words.data(), words.size()), where), lists_(head_), budget_(budget) {
    for (Word count = 0, word = 0; kTag.get(word = lists_.get_fixed<Word>()) != kEndTag;) {
      if (++count == kTags) head_.refuse("a table's record does not end");
      if (form_of(word) == Form::kNumber || form_of(word) == Form::kRepeated) lists_.take(4);
    }
    next_ = head_.get_fixed<Word>();
  }

  template <class T>
  void number(Word tag, T& value, int32_t usual) {
    value = static_cast<T>(take_number(tag, usual));
  }

  template <class T>
  void number(Word tag, T& value, int32_t usual, T most) {
    const int64_t number = take_number(tag, usual);
    if (number < 0 || number > static_cast<int64_t>(most)) head_.refuse("a choice is unknown");
    value = static_cast<T>(number);
  }

  void always(Word tag, int32_t& value) { number(tag, value, 0); }

  template <class T>
  void list(Word tag, std::vector<T>& values, auto... /*layout*/) {
    if (kTag.get(next_) != tag) return;
    const size_t length = kPayload.get(next_);
    if ((budget_ -= length) < 0) head_.refuse("its tables are too large");
    if (form_of(next_) == Form::kRepeated) {
      values.assign(length, head_.part(kWordBytes).get_fixed<T>());
    } else if (form_of(next_) == Form::kList) {
      lists_.part(round_up(length * sizeof(T), kWordBytes)).get_array(values, length);
    } else {
      head_.refuse("a table has a number in place of a list");
    }
    next_ = head_.get_fixed<Word>();
  }

  void finish() const {
    if (kTag.get(next_) == kEndTag) return;
    refuse_newer(head_.where(), fmt::format("its tables have an unknown tag, {}", kTag.get(next_)));
  }

 private:
  static Form form_of(Word word) { return static_cast<Form>(kForm.get(word)); }

  int32_t take_number(Word tag, int32_t usual) {
    if (kTag.get(next_) != tag) return usual;
    if (form_of(next_) > Form::kNumber) head_.refuse("a table has a list in place of a number");
    const int32_t value =
        form_of(next_) == Form::kNumber ? head_.get_fixed<int32_t>() : kPayload.get_signed(next_);
    next_ = head_.get_fixed<Word>();
    return value;
  }

  ByteReader head_, lists_;
  int64_t& budget_;
  Word next_ = 0;  // The first word of the next entry.
};

struct EntryCounter : TableEntries {
  void number(auto&&...) {}
  void always(auto&&...) {}
  void list(Word, const auto& values, auto...) {
    total += std::ssize(values);
    longest = std::max(longest, std::ssize(values));
  }
};

}  // namespace

LayerWords encode_layer(const LayerParameters& layer, std::vector<Word>& out) {
  RecordWriter writer(out);
  show(writer, layer);
  return writer.finish();
}

void encode_tile(const SubOperator& sub, std::vector<Word>& out) {
  RecordWriter writer(out);
  show(writer, sub);
  writer.finish();
}

TableEntries count_entries(const LayerParameters& layer) {
  EntryCounter counter;
  show(counter, layer);
  return counter;
}

LayerParameters decode_layer(std::span<const Word> words, int64_t& budget, std::string_view where) {
  LayerParameters layer;
  RecordReader reader(words, budget, where);
  describe(reader, layer);
  reader.finish();
  return layer;
}

void decode_tile(std::span<const Word> words, SubOperator& sub, std::string_view where) {
  int64_t no_lists = 0;
  RecordReader reader(words, no_lists, where);
  describe(reader, sub);
  reader.finish();
}

int64_t table_bytes(const LayerParameters& layer) {
  std::vector<Word> words(1);  // Its place in the list of layers.
  encode_layer(layer, words);
  return std::ssize(words) * kWordBytes;
}

}  // namespace cimc::inline machine
