#include "support/text.h"

#include <fmt/format.h>
#include <unicode/uchar.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <algorithm>

namespace cimc::inline support {
namespace {

/// Not invalid, a control or a line break, and not one that reorders the text around it.
bool is_harmless(UChar32 code) {
  constexpr uint32_t kControls = U_GC_CC_MASK | U_GC_ZL_MASK | U_GC_ZP_MASK;
  return code >= 0 && (U_GET_GC_MASK(code) & kControls) == 0 &&
         u_hasBinaryProperty(code, UCHAR_BIDI_CONTROL) == 0;
}

size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return !U8_IS_TRAIL(byte); });
}

}  // namespace

std::string decode_text(std::string bytes) {
  if (bytes.size() > INT32_MAX / 2) return bytes;  // ICU counts in 32 bits.
  const auto size = static_cast<int32_t>(bytes.size());
  int32_t mark = 0;
  UErrorCode status = U_ZERO_ERROR;
  const char* encoding = ucnv_detectUnicodeSignature(bytes.data(), size, &mark, &status);
  if (encoding == nullptr) return bytes;
  return icu::UnicodeString(bytes.data() + mark, size - mark, encoding).toUTF8String<std::string>();
}

std::string printable(std::string_view text) {
  std::string result;
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    UChar32 code = 0;
    U8_NEXT(text, end, text.size(), code);
    const bool harmless = is_harmless(code);
    for (const char byte : text.substr(begin, end - begin)) {
      result += harmless ? std::string{byte} : fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
    }
  }
  return result;
}

std::string with_commas(int64_t count) { return fmt::to_string(fmt::group_digits(count)); }

std::string bytes_text(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  auto size = static_cast<double>(bytes) / 1024;
  std::string_view prefixes = "KMGTPE";
  for (; size >= 1024; size /= 1024) prefixes.remove_prefix(1);
  return fmt::format("{:.{}f} {}iB", size, size < 10 ? 2 : size < 100 ? 1 : 0, prefixes[0]);
}

std::string duration_text(double seconds) {
  TimeUnit fitting = kTimeUnits[0];
  for (const TimeUnit& unit : kTimeUnits) {
    if (seconds >= unit.seconds) fitting = unit;
  }
  return fmt::format("{:.4g} {}", seconds / fitting.seconds, fitting.symbol);
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(count), noun, count == 1 ? "" : "s");
}

Table::Table(std::vector<std::string> headings) {
  for (std::string& heading : headings) {
    right_.push_back(heading.starts_with('>'));
    if (right_.back()) heading.erase(0, 1);
  }
  if (!std::ranges::all_of(headings, &std::string::empty)) add(std::move(headings));
}

void Table::add(std::vector<std::string> cells) {
  cells.resize(right_.size());
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back(std::move(cells));
}

std::string Table::text(std::string_view indent) const {
  std::vector<size_t> widths(right_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - width_of(row[i]), ' ');
      line += (right_[i] ? padding + row[i] : row[i] + padding) + "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text += line + '\n';
  }
  return text;
}

}  // namespace cimc::inline support
