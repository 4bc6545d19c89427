#include "mutate.h"

#include <cmath>
#include <functional>

#include <random>
#include <utility>

#include "machine/format/archive.h"
#include "machine/isa/opcodes.h"
#include "machine/target/target_keys.h"
#include "support/overloaded.h"

namespace cimc {
namespace {

/// Visits a program twice: to count its values, and to change one of them.
class Mutator final : public Archive {
 public:
  explicit Mutator(uint32_t seed) : random_(seed) {}

  void run(Program& program) {
    in_code_ = below(2) == 0;
    read_program(*this, program);
    if (seen_ == 0) return;
    chosen_ = below(std::exchange(seen_, 0));
    read_program(*this, program);
  }

  void integer(Name, int64_t& value, int64_t, int) override {
    if (chosen()) value = near(value);
  }
  void choice(Name, size_t& value, size_t, Names words) override {
    if (chosen()) value = below(words.size());
  }
  void real(Name, float& value, float) override {
    if (chosen()) value = near(value);
  }
  void range(Name name, Range& value) override {
    integer(name, value.begin, 0, 0);
    integer(name, value.end, 0, 0);
  }
  void text(Name, std::string&) override {}
  void blob(Name, Blob) override {}

  void list(Name, List value) override {
    if (chosen()) std::visit([&](auto* values) { change(*values); }, value);
  }

  void record(Name name, const std::function<void()>& visit) override {
    if (name != "debug" || in_debug_) visit();
  }

  void records(const Records& records) override {
    for (size_t i = 0; i < records.size; ++i) records.visit(i, records.kind_of(i));
  }

  void target(Target& value) override {
    for (const TargetKey& key : target_keys(value)) {
      if (!chosen()) continue;
      std::visit(Overloaded{[&](int64_t* number) { *number = near(*number); },
                            [&](double* number) { *number = below(2) ? key.least : key.most; },
                            [](bool* flag) { *flag = !*flag; }, [](auto*) {}},
                 key.field);
    }
  }

  void code(Name, std::vector<Queue>& queues) override {
    for (Queue& queue : queues) visit(queue, 0);
  }

 private:
  size_t below(size_t end) { return random_() % end; }
  bool chosen(bool is_code = false) { return is_code == in_code_ && seen_++ == chosen_; }

  template <class T>
  T near(T value) {
    if constexpr (std::is_floating_point_v<T>) {
      constexpr float kOdd[] = {0, -1, 1e-45F, 3e38F, -INFINITY, INFINITY, NAN};
      return kOdd[below(std::size(kOdd))];
    } else {
      const uint64_t old = value, power = uint64_t{1} << below(below(4) ? 32 : 64);
      const uint64_t choices[] = {old + 1,     old - 1,     old * 2, old / 2,   below(4), below(70),
                                  old + power, old - power, power,   power - 1, -below(4)};
      return static_cast<T>(choices[below(std::size(choices))]);
    }
  }

  template <class T>
  void change(std::vector<T>& values) {
    if (values.empty() || below(4) == 0) {
      const size_t sizes[] = {0, values.size() + 1, values.size() / 2, below(9)};
      values.resize(sizes[below(std::size(sizes))], 1);
    } else {
      T& value = values[below(values.size())];
      value = near(value);
    }
  }

  void visit(Queue& statements, int32_t depth) {
    for (Statement& statement : statements) {
      if (auto* loop = std::get_if<Loop>(&statement)) {
        if (chosen(true)) loop->count = near(loop->count);
        visit(loop->body, depth + 1);
      } else if (!chosen(true)) {
        continue;
      } else if (below(16) == 0) {
        statement = Loop{static_cast<int64_t>(1 + below(3)), {statement}};
      } else if (below(4) == 0) {
        change_ring(std::get<Instruction>(statement));
      } else if (depth > 0 && below(2) == 0) {
        change_step(std::get<Instruction>(statement), depth);
      } else {
        change(std::get<Instruction>(statement));
      }
    }
  }

  int32_t any_field(const Instruction& instruction) {
    return static_cast<int32_t>(below(opcode_of(instruction.operation).fields.size()));
  }

  /// A new ring is on an address, and ends soon after it.
  void change_ring(Instruction& instruction) {
    if (!instruction.rings.empty() && below(2) == 0) {
      Range& ring = instruction.rings[below(instruction.rings.size())].addresses;
      int64_t& end = below(2) == 0 ? ring.begin : ring.end;
      end = near(end);
      return;
    }
    const int32_t field =
        field_index(instruction.operation.index(),
                    below(2) || instruction.operation.index() == kOpcode<Write> ? "src" : "dst");
    const auto first = static_cast<int32_t>(numbers_of(instruction.operation)[field]);
    std::erase_if(instruction.rings, [&](const Ring& ring) { return ring.field == field; });
    instruction.rings.push_back(
        {field,
         Range{-static_cast<int64_t>(below(64)), static_cast<int64_t>(1 + below(64))}.shifted(
             first)});
  }

  void change_step(Instruction& instruction, int32_t depth) {
    std::vector<Step>& steps = instruction.steps;
    if (steps.empty() || below(3) == 0) {
      steps.push_back(
          {static_cast<int32_t>(below(depth)), any_field(instruction), near(int64_t{0})});
    } else {
      int64_t& by = steps[below(steps.size())].by;
      by = near(by);
    }
  }

  void change(Instruction& instruction) {
    if (!instruction.waits.empty() && below(10) == 0) {
      int64_t& count = instruction.waits[below(instruction.waits.size())].count;
      count = near(count);
      return;
    }
    Numbers numbers = numbers_of(instruction.operation);
    int64_t& number = numbers[any_field(instruction)];
    number = near(number);
    instruction.operation = make_operation(instruction.operation.index(), numbers);
  }

  std::mt19937 random_;
  bool in_code_ = false;
  bool in_debug_ = below(4) == 0;  // It has many values, and few of them matter.
  size_t seen_ = 0, chosen_ = SIZE_MAX;
};

}  // namespace

void mutate(Program& program, uint32_t seed) { Mutator(seed).run(program); }

}  // namespace cimc
