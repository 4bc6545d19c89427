#pragma once

// The parts of CompiledModel::run, for commands that need to see the samples too.

#include <functional>
#include <memory>
#include <string>

#include "support/data/samples.h"
#include "tools/driver.h"

namespace cimc::inline tools {

std::unique_ptr<SampleReader> open_data(const Data& data, std::vector<TensorInfo> inputs,
                                        const Preprocessing& preprocessing);

/// Refuses settings that are unknown, or that would change the program, and warns of options that
/// have no effect on it.
void check_options(const CompiledModel& model, const RunOptions& options);

/// The same program on the chip that checked `options` describe, if they change its costs.
CompiledModel repriced(const CompiledModel& model, const RunOptions& options);

/// With the settings applied. Refuses what the program cannot do.
SimulatorOptions simulator_options(const CompiledModel& model, const RunOptions& options);

/// Removes the rows that only filled the last batch of `reader` from a result of its `run`.
void drop_padding(Tensor& tensor, const SampleReader& reader, int64_t run);

}  // namespace cimc::inline tools
