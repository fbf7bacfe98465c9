// Index maps, which trace the elements of a view through pure data movement: copies, rolls and padding.
#pragma once

#include <map>
#include <unordered_map>

#include "passes/rewriter.h"

namespace impasto {

/// Maps each element of one storage to its position in another.
struct IndexMap {
  struct Axis {
    std::int64_t extent = 1;
    std::int64_t from_stride = 1;
    std::int64_t to_stride = 1;
    /// The position in `to` for each index, or -1 for zeros. It is empty for the identity.
    std::vector<std::int64_t> positions;
  };

  /// Returns the map between views of one shape. `from` must cover its storage.
  static IndexMap between(const View& from, const View& to);

  std::vector<Axis> axes;  ///< The axes that cover the first storage, outermost first.
  View to;                 ///< The second storage and the offset in it. The shape and strides are unused.
  double factor = 1;       ///< The number that the step multiplies by.
  std::optional<StepId> step;
};

/// Returns the maps that lead back from a storage to the origin of its elements. With `scales`, steps may
/// also multiply by a number.
std::vector<IndexMap> index_maps_before(const Rewriter& rewriter, StorageId storage, bool scales);
/// Returns the maps of the steps that move all of a storage's elements onwards, each as the only reader of
/// its input.
std::vector<IndexMap> index_maps_after(const Rewriter& rewriter, StorageId storage);

/// A view of tokens after the first `maps` index maps of a list.
struct MovedTokens {
  Tokens tokens;
  std::size_t maps = 0;
};

/// Builds the constant tables for `Tokens::indices`. The layers of a network mostly repeat a few tables, and
/// each is computed once.
class IndexTables {
 public:
  explicit IndexTables(Program& program) : program_(program) {}

  enum class Indices : std::uint8_t {
    Never,
    IfNeeded,  ///< Indices are used where strides do not suffice. Heads keep their stride.
    /// Indices are always used, in the row-major order of all axes but the last. The result is one matrix.
    OfPixels,
  };

  /// Follows `maps` for as long as the channels of `tokens` stay contiguous, and strides or indices can
  /// express the other axes.
  std::optional<MovedTokens> follow(const View& tokens, std::span<const IndexMap> maps, Indices indices);
  /// Returns the same tokens, addressed through indices.
  std::optional<Tokens> indexed(const View& tokens);
  /// Returns the table `rows[first + step * indices[i]]`, for a dense `rows`. Negative indices are preserved.
  View composed(const View& indices, std::int64_t first, std::int64_t step, const View& rows);

  std::span<const std::int32_t> values(const View& indices) const;

 private:
  /// A table of offsets, each stored as `first + pitch * indices[i]`.
  struct Table {
    View indices;
    std::int64_t first = 0;
    std::int64_t pitch = 1;
    std::int64_t rows = 0;
  };

  std::optional<Tokens> through(const View& tokens, std::span<const IndexMap> maps,
                                const std::vector<bool>& is_strided, const Strides& strides);
  View intern(const std::vector<std::int32_t>& indices);

  Program& program_;
  std::map<std::vector<std::int64_t>, std::optional<Table>> traced_;
  std::map<std::array<std::int64_t, 4>, View> composed_;
  std::unordered_multimap<std::size_t, View> by_hash_;
};

}  // namespace impasto
