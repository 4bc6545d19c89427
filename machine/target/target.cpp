#include "machine/target/target.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>

#include "machine/cost/derive.h"
#include "machine/target/target_checks.h"
#include "machine/target/target_keys.h"
#include "machine/target/toml.h"
#include "support/error.h"
#include "support/overloaded.h"
#include "support/text.h"

namespace cimc::inline machine {
namespace {

using enum TargetKey::Need;

constexpr size_t kMaxTargetText = 64 << 10;

struct Builtin {
  std::string_view name, text;
};
constexpr Builtin kBuiltins[] = {
#include "builtin_targets.inc"
};

std::string_view section_of(std::string_view key) {
  const size_t dot = key.find('.');
  return dot == std::string_view::npos ? "" : key.substr(0, dot);
}

/// Takes values from a file and from settings, and then checks them as a whole.
class TargetReader {
 public:
  void read_file(std::string_view text, std::string_view where) {
    if (text.size() > kMaxTargetText) {
      throw Error(where, fmt::format("a target file has at most {} KiB", kMaxTargetText >> 10),
                  "give a target's TOML file");
    }
    try {
      read_table(toml::parse(text), "", where);
    } catch (const toml::parse_error& error) {
      throw Error(fmt::format("{}:{}", where, error.source().begin.line), error.description(),
                  "a target file is TOML in UTF-8; start from one that `cimc targets NAME` prints");
    }
  }

  void apply(std::string_view setting) {
    const std::string where = fmt::format("--set {}", setting);
    const size_t equals = setting.find('=');
    if (equals == std::string_view::npos) {
      throw Error(where, "there is no value", "write SECTION.KEY=VALUE, as in sram.kib=64");
    }
    const TargetKey& key = find(setting.substr(0, equals), where);
    given_.erase(key.alternative);
    const std::string_view value = setting.substr(equals + 1);
    const bool bare = std::holds_alternative<std::string*>(key.field) && !value.starts_with('"');
    try {
      const toml::table table = toml::parse(fmt::format("v = {0}{1}{0}", bare ? "'" : "", value));
      assign(key, *table.get("v"), where);
    } catch (const toml::parse_error&) {
      refuse_value(key, where);
    }
  }

  Target finish(std::string_view where) {
    if (!has_section("analog")) target_.analog.reset();
    if (!has_section("measured_array")) target_.measured_array.reset();
    if (!has_section("measured_memory")) target_.measured_memory.reset();
    for (const TargetKey& key : target_keys(target_)) {
      if (key.need == kIfRewritable && !target_.array.rewritable) {
        std::visit([](auto* field) { *field = {}; }, key.field);
      } else if (is_missing(key)) {
        throw Error(where, fmt::format("{} is missing", key.name),
                    fmt::format("set it to {}{}{}", expectation(key),
                                key.alternative.empty() ? "" : ", or give ", key.alternative));
      }
    }
    target_.given.assign(given_.begin(), given_.end());
    return target_;
  }

 private:
  bool has_section(std::string_view section) const {
    return std::ranges::contains(given_, section, section_of);
  }

  bool is_missing(const TargetKey& key) const {
    return (key.need == kAlways || key.need == kIfRewritable) && !given_.contains(key.name) &&
           !given_.contains(key.alternative);
  }

  void read_table(const toml::table& table, std::string_view prefix, std::string_view file) {
    for (const auto& [name, node] : table) {
      const std::string path = fmt::format("{}{}", prefix, name.str());
      const std::string where = fmt::format("{}:{}", file, node.source().begin.line);
      if (node.is_table() && prefix.empty()) {
        read_table(*node.as_table(), path + ".", file);
      } else {
        assign(find(path, where), node, where);
      }
    }
  }

  const TargetKey& find(std::string_view name, std::string_view where) const {
    std::vector<std::string_view> siblings, sections;
    for (const TargetKey& key : keys_) {
      if (key.name == name) return key;
      const std::string_view section = section_of(key.name);
      if (section == section_of(name)) siblings.push_back(key.name);
      if (!section.empty() && !std::ranges::contains(sections, section)) {
        sections.push_back(section);
      }
    }
    throw Error(where, fmt::format("a target has no key {:?}", name),
                siblings.empty() || !name.contains('.')
                    ? fmt::format("use name, clock_mhz, leakage_mw or a key of the sections {}",
                                  fmt::join(sections, ", "))
                    : fmt::format("use one of {}", fmt::join(siblings, ", ")));
  }

  void assign(const TargetKey& key, const toml::node& node, std::string_view where) {
    if (given_.contains(key.alternative)) {
      throw Error(where, fmt::format("{} and {} say the same thing", key.name, key.alternative),
                  "keep one of them");
    }
    const auto need = [&](auto value) {
      if (!value) refuse_value(key, where);
      return *value;
    };
    const auto number = [&](const toml::node& from) {
      const double value = need(from.value<double>());
      if (!(key.least <= value && value <= key.most)) refuse_value(key, where);
      return value;
    };
    std::visit(Overloaded{[&](int64_t* field) {
                            number(node);
                            *field = need(node.value<int64_t>());
                          },
                          [&](double* field) { *field = number(node); },
                          [&](bool* field) { *field = need(node.value_exact<bool>()); },
                          [&](std::string* field) { *field = need(node.value<std::string>()); },
                          [&](std::vector<double>* field) {
                            if (!node.is_array()) refuse_value(key, where);
                            field->clear();
                            for (const auto& item : *node.as_array()) {
                              field->push_back(number(item));
                            }
                          }},
               key.field);
    given_.insert(key.name);
  }

  static std::string expectation(const TargetKey& key) {
    const std::string range = fmt::format("from {} to {}", key.least, key.most);
    return std::visit(
        Overloaded{[&](int64_t*) { return "a whole number " + range; },
                   [&](double*) { return "a number " + range; },
                   [&](bool*) { return std::string("true or false"); },
                   [&](std::string*) { return std::string("text in quotes"); },
                   [&](std::vector<double>*) { return "a list of numbers " + range; }},
        key.field);
  }

  [[noreturn]] static void refuse_value(const TargetKey& key, std::string_view where) {
    throw Error(where, fmt::format("{} cannot have this value", key.name),
                fmt::format("give {}", expectation(key)));
  }

  Target target_ = blank_target();
  std::vector<TargetKey> keys_ = target_keys(target_);
  std::set<std::string_view> given_;
};

std::string value_text(const TargetKey& key) {
  return std::visit(Overloaded{[](std::string* text) {
                                 std::ostringstream out;
                                 out << toml::toml_formatter(toml::value(*text), {});
                                 return out.str();
                               },
                               [](auto* field) { return fmt::format("{}", *field); }},
                    key.field);
}

}  // namespace

bool Target::gives(std::string_view key) const { return std::ranges::contains(given, key); }

Target parse_target(std::string_view toml, std::string_view where,
                    std::span<const std::string> settings) {
  TargetReader reader;
  reader.read_file(toml, where);
  for (const std::string& setting : settings) reader.apply(setting);
  Target target = reader.finish(where);
  check_consistency(target, where);
  derive_costs(target);
  check_derived(target, where);
  return target;
}

std::optional<std::string_view> builtin_target_text(std::string_view name) {
  const auto* found = std::ranges::find(kBuiltins, name, &Builtin::name);
  if (found == std::end(kBuiltins)) return std::nullopt;
  return found->text;
}

Target load_target(std::string_view name_or_file, std::span<const std::string> settings) {
  if (const auto text = builtin_target_text(name_or_file)) {
    return parse_target(*text, name_or_file, settings);
  }
  std::ifstream file(std::string(name_or_file), std::ios::binary);
  std::string text(kMaxTargetText + 1, '\0');  // Enough to see that a file is too long.
  file.read(text.data(), std::ssize(text));
  if (!file.is_open() || file.bad()) {
    throw Error(name_or_file, "this is neither a built-in target nor a readable file",
                fmt::format("give a TOML file or one of {}", fmt::join(builtin_targets(), ", ")));
  }
  text.resize(file.gcount());
  if (text.size() <= kMaxTargetText) text = decode_text(text);
  return parse_target(text, name_or_file, settings);
}

std::string to_toml(const Target& target) {
  Target copy = target;
  std::string text;
  std::string_view open;
  for (const TargetKey& key : target_keys(copy)) {
    if (key.need == kIfRewritable && !target.array.rewritable) continue;
    if (!target.gives(key.name)) continue;
    const std::string_view section = section_of(key.name);
    if (section != open) text += fmt::format("\n[{}]\n", open = section);
    text += fmt::format("{} = {}\n", key.name.substr(key.name.find('.') + 1), value_text(key));
  }
  return text;
}

std::vector<std::string> builtin_targets() {
  std::vector<std::string> names;
  for (const Builtin& builtin : kBuiltins) names.emplace_back(builtin.name);
  return names;
}

}  // namespace cimc::inline machine
