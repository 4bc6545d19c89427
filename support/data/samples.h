#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "support/data/data_files.h"
#include "support/data/pixel_levels.h"
#include "support/data/preprocessing.h"
#include "support/tensor.h"

namespace cimc::inline support {

/// Turns data as users have it into runs of a model, in its own types and shapes. It reads the
/// first run at once, so that bad data fails early, and holds one run at a time.
class SampleReader final : public Samples {
 public:
  SampleReader(const std::filesystem::path& path, std::vector<TensorInfo> inputs,
               const Preprocessing& preprocessing);
  /// Each item of `arrays`, which must outlive the reader, is treated as an .npz is.
  SampleReader(Samples& arrays, std::vector<TensorInfo> inputs,
               const Preprocessing& preprocessing = {});

  std::optional<Tensors> next() override;
  std::optional<int64_t> count() const override { return count_; }

  /// With the dynamic dimensions as the data has them, and a dynamic batch as 1.
  const std::vector<TensorInfo>& inputs() const { return inputs_; }

  /// Rows of the first axis in one run, where all inputs agree on it; otherwise 1.
  int64_t batch() const { return batch_; }

  /// Where the data does not fill a fixed batch, the last run repeats its last row. This is how
  /// many of a run's rows are real, once it has been read. Thread-safe.
  int64_t real_rows(int64_t run) const { return run == padded_run_ ? padded_run_rows_ : batch_; }

  /// Notes the values of the samples that follow, if they are arrays for an input that could take
  /// images, and the preprocessing leaves the normalization open.
  void watch_pixel_levels();

  /// The preprocessing that makes images like the samples that were read.
  Preprocessing preprocessing_alike() const;

 private:
  /// Where one input's rows come from.
  struct Feed {
    std::unique_ptr<ArrayReader> array;
    int64_t rows = 0;  // Of the array, in one step.
    Shape shape;       // Of one step.
  };

  SampleReader(DataItems items, std::string where, std::vector<TensorInfo> inputs,
               Preprocessing preprocessing);
  bool open_next_item();
  void open_feeds(const DataItem& item);
  Feed open_feed(const DataItem& item, const TensorInfo& input) const;
  Tensor read_step(Feed& feed, const TensorInfo& input) const;
  std::optional<Tensors> read_run();

  DataItems items_;
  std::string where_;
  std::vector<TensorInfo> inputs_;
  Preprocessing preprocessing_;
  std::optional<PixelLevels> levels_;
  std::vector<std::string> any_rows_;  // The inputs whose first dimension was dynamic.
  int64_t batch_ = 1;

  // A step is one row of a batch, so that a batch may span files.
  std::vector<Feed> feeds_;
  int64_t steps_ = 0, step_ = 0;  // Of the current item.
  std::optional<Tensors> first_;
  std::optional<int64_t> count_;
  int64_t runs_ = 0, padded_run_rows_ = 0;
  std::atomic<int64_t> padded_run_ = -1;
};

/// Samples that are in memory already, and outlive this.
class SampleList final : public Samples {
 public:
  explicit SampleList(std::span<const Tensors> samples) : samples_(samples) {}

  std::optional<Tensors> next() override {
    return next_ < samples_.size() ? samples_[next_++] : std::optional<Tensors>{};
  }
  std::optional<int64_t> count() const override { return samples_.size(); }

 private:
  std::span<const Tensors> samples_;
  size_t next_ = 0;
};

/// Shows each sample of another stream to `observe` on its way.
class ObservedSamples final : public Samples {
 public:
  ObservedSamples(Samples& source, std::function<void(const Tensors&)> observe)
      : source_(source), observe_(std::move(observe)) {}

  std::optional<Tensors> next() override {
    std::optional<Tensors> sample = source_.next();
    if (sample) observe_(*sample);
    return sample;
  }
  std::optional<int64_t> count() const override { return source_.count(); }

 private:
  Samples& source_;
  std::function<void(const Tensors&)> observe_;
};

}  // namespace cimc::inline support
