#pragma once

#include "backend/emit/piece_context.h"

namespace cimc::inline backend {

/// Adds the loops of a piece that needs only the vector units.
void add_vector_piece(const PieceContext& piece);

}  // namespace cimc::inline backend
