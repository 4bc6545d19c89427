#include "tools/stats/json.h"

#include <nlohmann/json.hpp>

namespace cimc::inline tools {

struct Json::Value {
  nlohmann::ordered_json json;

  std::string dump(int indent) const {
    // In ASCII, no control character of any script reaches a terminal.
    return json.dump(indent, ' ', /*ensure_ascii=*/true,
                     nlohmann::ordered_json::error_handler_t::replace);
  }
};

Json::Json() : value_(std::make_shared<Value>()) {}
Json::Json(bool value) : Json() { value_->json = value; }
Json::Json(int64_t value) : Json() { value_->json = value; }
Json::Json(uint64_t value) : Json() { value_->json = value; }
Json::Json(double value) : Json() { value_->json = value; }
Json::Json(std::string_view value) : Json() { value_->json = value; }
Json::Json(Range range) : Json() { value_->json = {range.begin, range.end}; }

Json Json::object(std::initializer_list<Member> members) {
  Json result;
  result.value_->json = nlohmann::ordered_json::object();
  for (const auto& [key, value] : members) result.set(key, value);
  return result;
}

Json Json::array() {
  Json result;
  result.value_->json = nlohmann::ordered_json::array();
  return result;
}

void Json::push(const Json& item) { value_->json.push_back(item.value_->json); }

void Json::set(std::string_view key, const Json& value) {
  value_->json[std::string(key)] = value.value_->json;
}

Json Json::with(const Json& other) const {
  Json result;
  result.value_->json = value_->json;
  result.value_->json.update(other.value_->json);
  return result;
}

std::string Json::compact() const { return value_->dump(-1); }
std::string Json::pretty() const { return value_->dump(2) + '\n'; }

}  // namespace cimc::inline tools
