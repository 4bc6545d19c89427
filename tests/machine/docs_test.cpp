// The docs' reference tables are made from the definitions. With CIMC_UPDATE_DOCS=1 in the
// environment, these tests rewrite them.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>

#include "machine/asm/assembly.h"
#include "machine/isa/opcodes.h"
#include "machine/target/target_keys.h"
#include "support/overloaded.h"

namespace cimc {
namespace {

void expect_generated(const std::string& page, const std::string& tables) {
  const std::string path = CIMC_DOCS "/" + page, open = "<!-- generated -->\n";
  std::string text = (std::stringstream() << std::ifstream(path).rdbuf()).str();
  ASSERT_TRUE(text.contains(open)) << path;
  const size_t begin = text.find(open) + open.size(), size = text.find("<!-- end -->") - begin;
  if (std::getenv("CIMC_UPDATE_DOCS") != nullptr) {
    std::ofstream(path) << text.replace(begin, size, tables);
  } else {
    EXPECT_EQ(text.substr(begin, size), tables) << "Run this test with CIMC_UPDATE_DOCS=1.";
  }
}

TEST(Docs, ListEveryInstructionAndField) {
  std::string text = "| instruction | engine | what it does | fields |\n|---|---|---|---|\n";
  std::vector<std::string_view> order;
  std::map<std::string_view, std::string> tables;
  for (const Opcode& opcode : opcodes()) {
    std::map<std::string_view, std::string> rows;
    std::string groups;
    for (const FieldInfo& field : opcode.fields) {
      const std::string_view group = field.family.empty() ? opcode.mnemonic : field.family;
      if (!rows.contains(group)) {
        groups += fmt::format("{0}[{1}](#{1}-fields)", groups.empty() ? "" : ", ", group);
        if (!tables.contains(group)) order.push_back(group);
      }
      rows[group] +=
          fmt::format("| `{}` | {} | {} | {} | {} |\n", field.name, field.reg, field.usual,
                      field.least < 0 ? "" : fmt::to_string(field.least), field.meaning);
    }
    tables.merge(rows);
    std::string engine = engine_name(engine_id(opcode.unit));
    if (engine.ends_with('0')) engine.back() = 'N';
    text +=
        fmt::format("| `{}` | {} | {} | {} |\n", opcode.mnemonic, engine, opcode.summary, groups);
  }
  for (const std::string_view group : order) {
    text += fmt::format(
        "\n### {} fields\n\n| field | register | default | least | meaning "
        "|\n|---|---|---|---|---|\n{}",
        group, tables[group]);
  }
  expect_generated("isa.md", text);
}

TEST(Docs, ListEveryKeyOfATarget) {
  Target defaults = blank_target();
  std::string text = "| key | values | if left out | meaning |\n|---|---|---|---|\n";
  for (const TargetKey& key : target_keys(defaults)) {
    using Cells = std::pair<std::string, std::string>;
    const std::string range = fmt::format("{} to {}", key.least, key.most);
    auto [values, absent] = std::visit(
        Overloaded{[&](int64_t* usual) { return Cells("whole, " + range, fmt::to_string(*usual)); },
                   [&](double* usual) { return Cells(range, fmt::to_string(*usual)); },
                   [](bool* usual) { return Cells("true, false", fmt::to_string(*usual)); },
                   [](std::string* usual) { return Cells("text", *usual); },
                   [&](std::vector<double>*) { return Cells("list, " + range, "empty"); }},
        key.field);
    if (key.need == TargetKey::Need::kAlways) absent = "error";
    if (key.need == TargetKey::Need::kDerived) absent = "derived";
    if (!key.alternative.empty()) absent = fmt::format("give `{}`", key.alternative);
    if (key.need == TargetKey::Need::kIfRewritable) absent = "error if rewritable";
    text += fmt::format("| `{}` | {} | {} | {} |\n", key.name, values, absent, key.meaning);
  }
  expect_generated("targets.md", text);
}

}  // namespace
}  // namespace cimc
