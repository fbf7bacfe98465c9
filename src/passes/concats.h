#pragma once

#include "passes/rewriter.h"

namespace impasto {

/// Lets the steps that compute the parts of a concatenation write straight into it. From here on a storage
/// may have several writers, so no fusion can follow.
void write_concats_in_place(Rewriter& rewriter);

/// Replaces each concatenation by copies of the parts that are not in place already.
void expand_concats(Program& program);

}  // namespace impasto
