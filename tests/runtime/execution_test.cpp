// Each kind of instruction against the slow chip, on every Highway target.

#include <gtest/gtest.h>

#include "runtime/random_macs.h"
#include "runtime/sequence.h"
#include "runtime/slow_chip.h"

namespace cimc::simulation {
namespace {

constexpr int64_t kInputBytes = 16 << 10, kLocalBytes = 12 << 10;

void expect_same_as_slow_chip(const Sequence& sequence, const Bytes& input) {
  const Bytes dram = run_slowly(sequence.program, input);
  const Bytes wanted(dram.begin() + std::ssize(input), dram.end());
  // The second sample finds the memories as the first left them.
  on_each_target(
      [&] { EXPECT_TRUE(simulate(sequence, {input, input}) == std::vector(2, wanted)); });
}

/// Calls `make` with many seeds, and checks each program that it gives.
void check_programs(int count, const std::function<Sequence(Dice&)>& make) {
  const Bytes input = Dice(0).list<uint8_t>(kInputBytes, 0, 255);
  for (int seed = 0; seed < count && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Dice dice(seed);
    expect_same_as_slow_chip(make(dice), input);
  }
}

Sequence with_full_local_buffer() {
  static const Target kTarget = load_target("sram-edge", {{"cores.count=1", "sram.kib=64"}});
  Sequence sequence(kTarget, kInputBytes);
  sequence.add(Unit::kFeed, Feed{{.channels = kLocalBytes}});
  return sequence;
}

Epilogue random_epilogue(Dice& dice, int64_t channels, double scale) {
  const auto maybe = [&](int64_t least, int64_t most, double unit) {
    return dice.list<float>(dice.one_in(2) ? channels : 0, least, most, unit);
  };
  // Quarters make many ties to round.
  Epilogue e{.bias = dice.list<int32_t>(dice.one_in(2) ? channels : 0, -50, 50),
             .scale = dice.list<float>(channels, 1, 6, scale * (dice.one_in(2) ? 0.25 : 0.173)),
             .shift = maybe(-40, 40, 0.25),
             .slope = maybe(-2, 2, 0.3),
             .low = maybe(-100, 0, 1.5),
             .bytes = static_cast<int32_t>(dice.among({1, 1, 2}))};
  e.high = dice.list<float>(std::ssize(e.low), 0, 100, 1.5);
  e.zero = static_cast<int32_t>(dice.between(0, 255) << 8 * (e.bytes - 1));
  e.combine = static_cast<Combine>(dice.between(0, 5));
  if (e.combine != Combine::kNone) {
    e.operand_zero = dice.list<uint8_t>(channels, 0, 255);
    e.operand_scale = maybe(1, 9, 0.07);
    e.operand_shift = dice.list<float>(channels, 1, 9, 0.011);  // Never divides by zero.
  }
  if (dice.one_in(3)) {
    e.table = dice.list<float>(dice.between(1, 300), -200, 200, 0.5);
    e.table_zero = static_cast<int32_t>(dice.between(0, 200));
    e.table_scale = maybe(1, 400, 0.9);
  }
  return e;
}

/// Its codes land with gaps among the input's bytes, which must all stay as they were.
Finish random_finish(Dice& dice, const Epilogue& epilogue, int64_t channels) {
  Finish f{.rows = dice.between(1, 4), .cols = dice.between(1, 5), .channels = channels};
  f.top = dice.between(0, 2), f.left = dice.between(0, 2), f.channel = 2;
  f.dst = dice.between(0, 9);
  f.dst_col = channels * epilogue.bytes + dice.among({0, 0, 3});
  f.dst_row = f.cols * f.dst_col + dice.among({0, 0, 5});
  if (epilogue.combine != Combine::kNone) {
    f.operand = dice.between(0, 99);
    f.operand_col = dice.among({0, channels, channels, channels + 1});
    f.operand_row = dice.among({0, f.cols * f.operand_col, 333});
  }
  return f;
}

int64_t random_channels(Dice& dice) { return dice.among({1, 3, 4, 8, 13, 32, 70}); }

Taps random_taps(Dice& dice, int64_t inputs, int64_t phases, int64_t phase_step) {
  constexpr int64_t kOutputs = 8;
  const int64_t taps = dice.between(1, 2);
  return {taps, dice.list<int32_t>(kOutputs * taps, 1, inputs),
          dice.list<int32_t>(kOutputs * taps, 0, 4, 256),
          dice.list<int32_t>(phases > 1 ? kOutputs : 0, 0, phases - 1, phase_step)};
}

TEST(Execution, MacsEqualACellByCellModel) {
  check_programs(150, [](Dice& dice) { return random_macs(dice, "sram-edge"); });
}

TEST(Execution, PreloadedMacsEqualACellByCellModel) {
  check_programs(
      20, [](Dice& dice) { return random_macs(dice, "sram-edge", {"array.rewritable=false"}); });
}

TEST(Execution, TransfersOfAnyStridesMoveJustTheirBytes) {
  check_programs(150, [](Dice& dice) {
    Sequence sequence = with_full_local_buffer();
    Transfer t{.src = dice.between(0, 9),
               .src_channel = dice.among({1, 1, 1, 1, 0, 2}),
               .dst = dice.between(0, 9),
               .rows = dice.between(1, 3),
               .cols = dice.between(1, 4),
               .channels = dice.one_in(2) ? dice.between(1, 9) : dice.between(1, 140)};
    t.src_col = t.channels * t.src_channel * dice.among({0, 1, 1, 2});
    t.src_row = t.cols * t.src_col + dice.among({0, 0, 7});
    t.dst_col = t.channels + dice.among({0, 0, 1});
    t.dst_row = t.cols * t.dst_col + dice.among({0, 0, 3});
    sequence.add(Unit::kFetch, Fetch{t});
    sequence.finish({0, 2048});
    return sequence;
  });
}

TEST(Execution, EpiloguesFollowTheirDefinition) {
  check_programs(150, [](Dice& dice) {
    Sequence sequence = with_full_local_buffer();
    const int64_t channels = random_channels(dice);
    const Epilogue epilogue = random_epilogue(dice, channels + 2, 1);
    sequence.program.layers = {{dice.list<uint8_t>(channels + 2, 0, 255), Map{}, epilogue}};
    const Finish finish = random_finish(dice, epilogue, channels);
    sequence.add(Unit::kVector, Reduce{finish, dice.between(0, 9), finish.rows, finish.cols});
    sequence.finish({0, 4096});
    return sequence;
  });
}

TEST(Execution, PoolsJoinWindowsAndPartialSums) {
  check_programs(100, [](Dice& dice) {
    Sequence sequence = with_full_local_buffer();
    const int64_t channels = random_channels(dice);
    const auto window = [&] { return Window{3, dice.between(1, 2), dice.between(1, 2)}; };
    Pool pool{dice.one_in(2), window(), window()};
    if (!pool.maximum && dice.one_in(2)) {
      pool.row_divisors = dice.list<int32_t>(8, 1, 3);
      pool.col_divisors = dice.list<int32_t>(8, 1, 3);
    }
    Epilogue epilogue = random_epilogue(dice, channels + 2, 0.5);
    if (pool.maximum) epilogue.bias.clear();  // The least int32 would overflow with it.
    sequence.program.layers = {{dice.list<uint8_t>(channels + 2, 0, 255), pool, epilogue}};

    Finish last = random_finish(dice, epilogue, channels);
    last.partials = dice.between(0, 2), last.partial = kInputBytes + 1, last.partial_stride = 6001;
    for (int64_t part = 0; part <= last.partials; ++part) {
      Finish f = last;
      if (part < last.partials) {
        f.spill = 1, f.partials = 0, f.dst = last.partial + part * last.partial_stride;
        f.dst_col = 4 * channels, f.dst_row = f.cols * f.dst_col;
      }
      sequence.add(
          Unit::kVector,
          Reduce{f, dice.between(0, 99), dice.between(1, 9), dice.between(1, 9),
                 dice.between(-1, 2), dice.between(-1, 2), dice.between(1, 3), dice.between(1, 3)});
    }
    sequence.finish({0, 4096});
    return sequence;
  });
}

TEST(Execution, SamplesWeighTheirTapsInTheirPhase) {
  check_programs(60, [](Dice& dice) {
    Sequence sequence = with_full_local_buffer();
    const int64_t channels = random_channels(dice), side = dice.between(1, 2);
    const Resample resample{random_taps(dice, 4, side, side), random_taps(dice, 5, side, 1),
                            side * side};
    const Epilogue epilogue = random_epilogue(dice, channels + 2, 1e-6);
    sequence.program.layers = {
        {dice.list<uint8_t>(resample.phases * (channels + 2), 0, 255), resample, epilogue}};
    sequence.add(Unit::kVector,
                 Sample{random_finish(dice, epilogue, channels), dice.between(0, 9), 4, 5, 1, 1});
    sequence.finish({0, 4096});
    return sequence;
  });
}

}  // namespace
}  // namespace cimc::simulation
