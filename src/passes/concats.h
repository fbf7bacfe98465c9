// Concat elimination: producers write their slices of the result in place, and copies do the rest.

#pragma once

#include "passes/rewriter.h"

namespace impasto {

/// Redirects the producers of a concatenation's parts to write straight into it. A storage may then have
/// several writers, so no fusion that assumes SSA form can follow.
void write_concats_in_place(Rewriter& rewriter);

/// Replaces each concatenation with copies of the parts that are not in place already.
void expand_concats(Program& program);

}  // namespace impasto
