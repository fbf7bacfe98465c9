#pragma once

#include <map>

#include "passes/fusion/index_maps.h"

namespace impasto {

/// A view of tokens after the first `maps` index maps of a list.
struct MovedTokens {
  Tokens tokens;
  std::size_t maps = 0;
};

/// Makes the tables for `Tokens::indices`, each only once for all layers. Their storages stay unwritten until
/// `add_steps`, so planning never handles as many numbers as an image has pixels.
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
  /// Returns the table `rows[first + step * indices[i]]`, for a dense `rows` without zeros. Negative indices
  /// stay negative.
  View composed(const View& indices, std::int64_t first, std::int64_t step, const View& rows);
  /// Whether a table has negative indices.
  bool has_zeros(const View& indices) const { return table_of(indices).has_outside(); }

  /// Inserts a step that computes each table in use, before its first reader.
  void add_steps(Rewriter& rewriter) const;

 private:
  const SeparableTable& table_of(const View& indices) const { return *tables_.at(indices.storage); }
  std::optional<Tokens> through(const View& tokens, std::span<const IndexMap> maps,
                                const std::vector<bool>& is_strided, const Strides& strides);
  View intern(SeparableTable table);

  Program& program_;
  std::map<SeparableTable, View> views_;
  std::map<StorageId, const SeparableTable*> tables_;
};

}  // namespace impasto
