#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "support/range.h"

namespace cimc::inline tools {

/// A JSON value. It keeps nlohmann's header, which is slow to compile, in one file. Copies share
/// their content. A number that is not finite is null, and strings are made valid UTF-8.
class Json {
 public:
  using Member = std::pair<std::string_view, Json>;

  Json();  // null
  Json(bool value);
  Json(int64_t value);
  Json(uint64_t value);
  Json(double value);
  Json(std::string_view value);
  Json(const std::string& value) : Json(std::string_view(value)) {}
  Json(const char* value) : Json(std::string_view(value)) {}
  Json(Range range);  // [begin, end]

  static Json object(std::initializer_list<Member> members = {});
  static Json array();

  template <class Items, class Convert = std::identity>
  static Json array(const Items& items, Convert convert = {}) {
    Json result = array();
    for (const auto& item : items) result.push(convert(item));
    return result;
  }

  void push(const Json& item);
  void set(std::string_view key, const Json& value);

  /// This object, followed by the members of another.
  Json with(const Json& other) const;

  std::string compact() const;
  std::string pretty() const;  // Ends with a new line.

 private:
  struct Value;
  std::shared_ptr<Value> value_;
};

}  // namespace cimc::inline tools
