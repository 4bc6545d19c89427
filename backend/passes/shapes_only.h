#pragma once

#include "ir/graph.h"

namespace cimc::inline backend {

/// The network without its convolutions' weights and its host steps' models. Planning needs
/// neither, so passes can rewrite this copy however large the model is. They keep each
/// convolution's output, by which its weights are found again.
Network shapes_only(const Network& network);

}  // namespace cimc::inline backend
