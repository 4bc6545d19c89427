#pragma once

// The inputs that --constant has fixed. A program remembers them, so that `check` can fix them too.

#include <optional>
#include <vector>

#include "frontend/import.h"
#include "support/data/samples.h"
#include "tools/driver.h"

namespace cimc::inline tools {

using ConstantInputs = std::vector<DebugInfo::ConstantInput>;

ConstantInputs constant_inputs(const QuantizeOptions& options);

void make_constants(SourceModel& source, const ConstantInputs& constants);

/// Refuses data that gives such an input another value, which would be ignored. Of a folder, it
/// looks at the first .npz. It and the constants must outlive the reading of a stream.
class CheckedData {
 public:
  CheckedData(const Data& data, const ConstantInputs& constants);
  CheckedData(const CheckedData&) = delete;
  CheckedData& operator=(const CheckedData&) = delete;

  const Data& data() const { return data_; }

 private:
  std::optional<ObservedSamples> observed_;
  Data data_;
};

}  // namespace cimc::inline tools
