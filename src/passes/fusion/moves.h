// Follows the elements of a view through steps that only move them: copies, rolls and padding.
#pragma once

#include <map>
#include <unordered_map>

#include "passes/rewriter.h"

namespace impasto {

/// Where each element of one storage lies in another.
struct Move {
  struct Axis {
    std::int64_t extent = 1;
    std::int64_t from_stride = 1;
    std::int64_t to_stride = 1;
    std::vector<std::int64_t> positions;  ///< On the other side, or -1 for zeros. Empty if none changes.
  };

  /// For views of one shape, of which `from` covers its storage.
  static Move between(const View& from, const View& to);

  std::vector<Axis> axes;  ///< They cover the first storage, from its outermost axis in.
  View to;                 ///< Its shape and strides mean nothing.
  double factor = 1;       ///< That the step multiplies by.
  std::optional<StepId> step;
};

/// The moves back to where a storage's elements came from. With `scales`, steps may also multiply by a
/// number.
std::vector<Move> moves_before(const Rewriter& rewriter, StorageId storage, bool scales);
/// The moves that take all of a storage's elements on, and that nothing else reads from.
std::vector<Move> moves_after(const Rewriter& rewriter, StorageId storage);

/// A view of tokens on the far side of the first `moves` of a list.
struct MovedTokens {
  Tokens tokens;
  std::size_t moves = 0;
};

/// Makes the constant `Tokens::indices`. The layers of a network mostly repeat a few, and each is computed
/// once.
class IndexTables {
 public:
  explicit IndexTables(Program& program) : program_(program) {}

  enum class Indices : std::uint8_t {
    Never,
    IfNeeded,  ///< Heads then keep their stride.
    OfPixels,  ///< Always, in the row-major order of all axes but the last. The result is one matrix.
  };

  /// Goes as far as the channels of `tokens` stay side by side, and strides or indices can say the rest.
  std::optional<MovedTokens> follow(const View& tokens, std::span<const Move> moves, Indices indices);
  /// The same tokens, picked by indices.
  std::optional<Tokens> indexed(const View& tokens);
  /// `rows[first + step * indices[i]]`, for a dense `rows`. Negative indices stay.
  View composed(const View& indices, std::int64_t first, std::int64_t step, const View& rows);

  std::span<const std::int32_t> values(const View& indices) const;

 private:
  /// Offsets, as `first + pitch * indices[i]`.
  struct Table {
    View indices;
    std::int64_t first = 0;
    std::int64_t pitch = 1;
    std::int64_t rows = 0;
  };

  std::optional<Tokens> through(const View& tokens, std::span<const Move> moves,
                                const std::vector<bool>& is_strided, const Strides& strides);
  View intern(const std::vector<std::int32_t>& indices);

  Program& program_;
  std::map<std::vector<std::int64_t>, std::optional<Table>> traced_;
  std::map<std::array<std::int64_t, 4>, View> composed_;
  std::unordered_multimap<std::size_t, View> by_hash_;
};

}  // namespace impasto
