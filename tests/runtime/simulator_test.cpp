#include "runtime/simulator.h"

#include <gmock/gmock.h>

#include "runtime/sequence.h"
#include "support/error.h"

namespace cimc::simulation {
namespace {

using testing::ElementsAre;

/// Adds 1 to each of a sample's four bytes, [2 rows][1 column][2 channels], a row at a time.
Sequence incrementer(int64_t batch) {
  Sequence sequence(load_target("sram-edge"), 4 * batch);
  Program& program = sequence.program;
  program.batch = batch;
  program.layers = {{{0, 0}, Map{}, {.bias = {1, 1}}}};
  program.debug.layers = {{.output = {1, 2, 1, 2}}};
  sequence.add(Unit::kFeed, Feed{{.channels = 4 * batch}});
  for (int64_t row = 0; row < 2 * batch; ++row) {
    sequence.add(
        Unit::kVector,
        Reduce{{.channels = 2, .image = row / 2, .top = row % 2, .dst = 2 * row}, 2 * row, 1, 1});
  }
  sequence.finish({0, 4 * batch});
  return sequence;
}

std::vector<Bytes> numbered(int count, int first = 0) {
  std::vector<Bytes> samples;
  for (auto i = static_cast<uint8_t>(first); std::ssize(samples) < count; ++i) {
    samples.push_back({i, uint8_t(i + 1), uint8_t(i + 2), uint8_t(i + 3)});
  }
  return samples;
}

TEST(Simulator, GivesResultsInOrderWhateverTheBatch) {
  for (const int64_t batch : {1, 3, 200}) {
    EXPECT_EQ(simulate(incrementer(batch), numbered(100)), numbered(100, 1)) << batch;
  }
}

TEST(Simulator, GivesNothingForNoSamples) { EXPECT_TRUE(simulate(incrementer(2), {}).empty()); }

TEST(Simulator, KeepsTheWatchedLayersOfEachSampleInABatch) {
  const Sequence sequence = incrementer(2);
  ByteSamples samples(numbered(3));
  std::vector<Bytes> watched;
  Simulator(sequence.program, {.watched_layers = {0, 0}})
      .run(samples, [&](const SampleResult& result) {
        EXPECT_THAT(result.layers.at(1).shape, ElementsAre(1, 2, 1, 2));
        watched.push_back(bytes_of(result.layers.at(1)));
      });
  EXPECT_EQ(watched, numbered(3, 1));
}

TEST(Simulator, PassesOnWhatTheSinkThrows) {
  const Sequence sequence = incrementer(1);
  ByteSamples samples(numbered(50));
  const auto sink = [](const SampleResult&) { throw Error("out.npz", "it is full", "free space"); };
  EXPECT_THROW(Simulator(sequence.program, {}).run(samples, sink), Error);
}

// It is the leak check of `./dev sanitize` that sees a batch left behind.
TEST(Simulator, FreesTheBatchesInFlightWhenASampleIsRefused) {
  const Sequence sequence = incrementer(1);
  for (int bad = 0; bad < 100; ++bad) {
    std::vector<Bytes> samples = numbered(110);
    samples[bad].pop_back();
    EXPECT_THROW(simulate(sequence, samples), Error);
  }
}

TEST(Simulator, RefusesWhatItCannotDo) {
  Sequence sequence = incrementer(1);
  EXPECT_THROW(simulate(sequence, {}, {.watched_layers = {1}}), Error);
  EXPECT_THROW(simulate(sequence, {}, {.age_seconds = -1}), Error);
  sequence.program.debug.layers[0].output.rows = 1;
  EXPECT_THROW(simulate(sequence, {}, {.watched_layers = {0}}), Error);
  sequence.program.timing_only = true;
  EXPECT_THROW(simulate(sequence, {}), Error);
}

}  // namespace
}  // namespace cimc::simulation
