// The docs' reference tables are made from the definitions. With CIMC_UPDATE_DOCS=1 in the
// environment, these tests rewrite them.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>
#include <utility>

#include "machine/asm/assembly.h"
#include "machine/format/archive.h"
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

/// Makes one record of each kind, and lists its fields. Records with equal fields share a row.
class FieldLister final : public Archive {
 public:
  std::string table() {
    Program program;
    add_record("the top", [&] { read_program(*this, program); });
    std::string text = "| record | fields |\n|---|---|\n";
    for (const auto& [names, fields] : rows_) {
      if (!fields.empty()) text += fmt::format("| {} | {} |\n", fmt::join(names, ", "), fields);
    }
    return text;
  }

  void integer(Name name, int64_t&, int64_t usual, int) override {
    add(name, usual == 0 ? "" : fmt::format(" = {}", usual));
  }
  void choice(Name name, size_t&, size_t usual, Names words) override {
    add(name, words[usual] == "false" ? " word" : fmt::format(" word = {}", words[usual]));
  }
  void real(Name name, float&, float usual) override {
    add(name, usual == 0 ? " float32" : fmt::format(" float32 = {}", usual));
  }
  void range(Name name, Range&) override { add(name, " range"); }
  void text(Name name, std::string&) override { add(name, " text"); }
  void list(Name name, List value) override {
    add(name, std::array{" [uint8]", " [int32]", " [int64]", " [float32]"}.at(value.index()));
  }
  void blob(Name name, Blob) override { add(name, " bytes"); }
  void target(Target&) override { add("target", " target"); }
  void code(Name name, std::vector<Queue>&) override { add(name, " code"); }

  void record(Name name, const std::function<void()>& visit) override {
    add(fmt::format("{{{}}}", name), "");
    add_record(name, visit);
  }
  void records(const Records& records) override {
    for (size_t kind = 0; kind < records.kinds.size(); ++kind) {
      add(fmt::format("{{{}}}{}", records.kinds[kind], records.most > 1 ? "*" : ""), "");
      add_record(records.kinds[kind], [&] { records.visit(0, kind); });
    }
  }

 private:
  void add(Name name, std::string_view more) {
    fields_ += fmt::format("{}`{}`{}", fields_.empty() ? "" : ", ", name, more);
  }

  void add_record(Name name, const std::function<void()>& visit) {
    const size_t row = rows_.size();
    const std::string label = row == 0      ? std::string(name)
                              : depth_ == 1 ? fmt::format("`{}`", name)
                                            : fmt::format("`{}.{}`", parent_, name);
    rows_.emplace_back();
    const Name outer_name = std::exchange(parent_, name);
    std::string outer = std::exchange(fields_, "");
    ++depth_;
    visit();
    --depth_;
    parent_ = outer_name;
    const std::string fields = std::exchange(fields_, outer);
    if (fields.empty()) return;
    const auto equal = std::ranges::find(rows_, fields, &Row::second);
    Row& own = equal == rows_.end() ? rows_[row] : *equal;
    own.second = fields;
    if (!std::ranges::contains(own.first, label)) own.first.push_back(label);
  }

  using Row = std::pair<std::vector<std::string>, std::string>;
  std::vector<Row> rows_;
  std::string fields_;
  Name parent_;
  int depth_ = 0;
};

TEST(Docs, ListEveryFieldOfAFile) { expect_generated("program-file.md", FieldLister().table()); }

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
