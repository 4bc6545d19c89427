// An input is a target file, then any settings, each after a zero byte.

#include <cstdint>
#include <ranges>
#include <string>
#include <vector>

#include "machine/target/target.h"
#include "support/error.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace cimc;
  std::vector<std::string> parts;
  for (const auto part : std::views::split(std::span(data, size), 0)) {
    parts.emplace_back(part.begin(), part.end());
  }
  if (parts.empty()) return 0;
  std::string text;
  try {
    text = to_toml(parse_target(parts[0], "fuzz", std::span(parts).subspan(1)));
  } catch (const Error&) {
    return 0;
  }
  ensure(to_toml(parse_target(text, "printed")) == text, "a printed target reads back differently");
  return 0;
}
