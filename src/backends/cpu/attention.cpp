// FlashAttention. A task takes some queries of one matrix, and packs the keys and values a block at a time.
// An online softmax joins the blocks, so the scores never leave the cache, however many keys there are.
#include "backends/cpu/cpu_kernel.h"
#include "backends/cpu/panel_gemm.h"
#include "backends/cpu/token_matrix.h"

namespace impasto::cpu {
namespace {

constexpr Index kQueryGroup = 48;  ///< The number of queries whose scores exist at once.
constexpr Index kMaxBlock = 256;   ///< A longer block of queries or keys would gain nothing.

/// A range of queries or of keys.
struct TokenRange {
  Index first = 0;
  Index count = 0;
};

/// Returns the multiple of `unit` that divides `count` most evenly into blocks of about `limit` or fewer.
Index even_block(Index count, Index limit, Index unit) {
  return round_up(divide_up(count, divide_up(count, std::max(limit, unit))), unit);
}

class AttentionKernel final : public CpuKernel {
 public:
  AttentionKernel(const Attention& attention, const Setup& setup)
      : CpuKernel(setup, "attention"),
        attention_(attention),
        batch_(attention.output.batch_shape()),
        queries_(attention.queries.token_count()),
        keys_(attention.keys.token_count()),
        head_dim_(attention.keys.shape.back()),
        value_dim_(attention.values.shape.back()),
        panel_(PanelGemm::panel_width(simd())) {
    // The queries and results take a quarter of L2 at most, and so do the keys and values.
    const Index fitting = setup.machine->cache_bytes / 4 / Index{sizeof(float)} / (head_dim_ + value_dim_);
    const Index balanced = element_count(batch_) * queries_ / (Index{4} * pool().size());
    key_block_ = even_block(keys_, std::min(fitting, kMaxBlock), panel_);
    query_block_ = even_block(queries_, std::min({fitting, balanced, kMaxBlock}), kQueryGroup);

    staged_queries_ = reserve(query_block_, head_dim_);
    staged_keys_ = reserve(panel_, head_dim_);
    packed_keys_ = reserve(key_block_ / panel_ * head_dim_, panel_);
    packed_values_ = reserve(key_block_, value_dim_);
    statistics_ = reserve(StatisticCount, query_block_);
    scores_ = reserve(kQueryGroup, key_block_);
    staged_biases_ = reserve(kQueryGroup * std::ssize(attention.biases), key_block_);
    results_ = reserve(query_block_, value_dim_);
  }

  std::int64_t work_items() const override {
    return element_count(batch_) * divide_up(queries_, query_block_);
  }

  void run(const Dispatch& dispatch) const override {
    const Index blocks = divide_up(queries_, query_block_);
    for_each(dispatch, [&](Index item, float* workspace) {
      const Index first = item % blocks * query_block_;
      run_task(
          {{dispatch, batch_, item / blocks}, {first, std::min(query_block_, queries_ - first)}, workspace});
    });
  }

 private:
  /// The rows of `statistics_`, each with an element for every query of a task.
  enum Statistic : std::uint8_t { Maxima, Sums, Factors, StatisticCount };

  /// The place of a matrix in every workspace.
  struct Area {
    Index offset = 0;
    Index pitch = 0;
  };

  struct Task {
    Rows<float> rows(Area area) const { return {workspace + area.offset, area.pitch}; }

    BatchPosition position;
    TokenRange queries;
    float* workspace = nullptr;
  };

  Area reserve(Index rows, Index columns) {
    const Index pitch = round_up(columns, kLineFloats);
    return {reserve_workspace(rows * pitch), pitch};
  }

  void run_task(const Task& task) const {
    const auto [first, count] = task.queries;
    const Rows<float> statistics = task.rows(statistics_);
    task.position.tokens(attention_.queries)
        .from(first)
        .read(simd(), task.rows(staged_queries_), count, head_dim_);
    if (const auto& cosine = attention_.cosine)
      simd().l2_normalize_rows(task.rows(staged_queries_), cosine->min_length,
                               *task.position.elements<float>(cosine->temperature), count, head_dim_);
    std::fill_n(statistics[Maxima], count, -kInfinity);
    std::fill_n(statistics[Sums], count, 0.0F);

    for (Index key = 0; key < keys_; key += key_block_) {
      const TokenRange keys{key, std::min(key_block_, keys_ - key)};
      pack(task, keys);
      for (Index query = 0; query < count; query += kQueryGroup)
        attend(task, {query, std::min(kQueryGroup, count - query)}, keys);
    }

    const Rows<float> results = task.rows(results_);
    for (Index query = 0; query < count; ++query) statistics[Factors][query] = 1 / statistics[Sums][query];
    simd().scale_rows(results, statistics[Factors], count, value_dim_);
    for (Index query = 0; attention_.zeroes_nan && query < count; ++query) {
      // The sum is 0 if all keys are hidden, and otherwise at least 1 or NaN.
      if (!(statistics[Sums][query] > 0)) std::fill_n(results[query], value_dim_, 0.0F);
    }
    task.position.tokens(attention_.output).from(first).write(simd(), results, count, value_dim_);
  }

  /// Returns the panel that starts at `column`, of a packed right matrix of `depth` x `columns`.
  Rows<float> panel_at(Rows<float> packed, Index depth, Index column, Index columns) const {
    return {packed.data + column * depth, round_up(std::min(panel_, columns - column), simd().lanes)};
  }

  /// Packs a block's transposed keys and its values as the right matrices of the two GEMMs.
  void pack(const Task& task, TokenRange block) const {
    const TokenMatrix keys = task.position.tokens(attention_.keys);
    for (Index key = 0; key < block.count; key += panel_) {
      const Index count = std::min(panel_, block.count - key);
      keys.from(block.first + key).read(simd(), task.rows(staged_keys_), count, head_dim_);
      if (const auto& cosine = attention_.cosine)
        simd().l2_normalize_rows(task.rows(staged_keys_), cosine->min_length, 1, count, head_dim_);
      simd().transpose(task.rows(staged_keys_),
                       panel_at(task.rows(packed_keys_), head_dim_, key, block.count), head_dim_, count);
    }
    const TokenMatrix values = task.position.tokens(attention_.values);
    for (Index channel = 0; channel < value_dim_; channel += panel_) {
      const Rows<float> panel = panel_at(task.rows(packed_values_), block.count, channel, value_dim_);
      values.from(block.first, channel)
          .read(simd(), panel, block.count, std::min(panel_, value_dim_ - channel));
    }
  }

  void multiply(Rows<float> left, Rows<float> packed, Rows<float> to, const Extents& sizes,
                bool accumulates) const {
    const auto [rows, depth, columns] = sizes;
    const InputRun run{0, depth};
    for (Index column = 0; column < columns; column += panel_) {
      const OutputTile tile{Box::of(to.from(0, column)).patch(), 1, static_cast<int>(rows),
                            static_cast<int>(std::min(panel_, columns - column))};
      const Box panel = Box::of(panel_at(packed, depth, column, columns));
      simd().gemm[0]({Box::of(left).patch(), {&run, 1}, panel.data, tile, accumulates});
    }
  }

  /// Adds the packed block of keys to the results of a group, whose queries count from the task's first.
  void attend(const Task& task, TokenRange group, TokenRange keys) const {
    const Rows<float> scores = task.rows(scores_);
    multiply(task.rows(staged_queries_).from(group.first), task.rows(packed_keys_), scores,
             {group.count, head_dim_, keys.count}, false);

    const bool skips_mask =
        attention_.mask_flags && *task.position.elements<float>(*attention_.mask_flags) == 0;
    const Index bias_count = std::ssize(attention_.biases) - Index{skips_mask};
    Rows<const float> biases[Attention::kMaxBiases];
    for (Index i = 0; i < bias_count; ++i) {
      const Box bias =
          task.position.matrix(attention_.biases[i]).from(0, task.queries.first + group.first, keys.first);
      const Rows<float> staged = task.rows(staged_biases_).from(i * kQueryGroup);
      if (!bias.has_rows()) copy_2d(simd(), bias, Box::of(staged), group.count, keys.count);
      biases[i] = bias.has_rows() ? bias.rows() : staged;
    }
    const Rows<float> statistics = task.rows(statistics_).from(0, group.first);
    simd().online_softmax({scores,
                           group.count,
                           keys.count,
                           attention_.scale,
                           {biases, biases + bias_count},
                           statistics[Maxima],
                           statistics[Sums],
                           statistics[Factors]});

    const Rows<float> results = task.rows(results_).from(group.first);
    if (keys.first > 0) simd().scale_rows(results, statistics[Factors], group.count, value_dim_);
    multiply(scores, task.rows(packed_values_), results, {group.count, keys.count, value_dim_},
             keys.first > 0);
  }

  Attention attention_;
  Shape batch_;
  Index queries_;
  Index keys_;
  Index head_dim_;
  Index value_dim_;
  Index panel_;
  Index key_block_ = 0;
  Index query_block_ = 0;
  Area staged_queries_;
  Area staged_keys_;  ///< The keys of one panel, before they are transposed.
  Area packed_keys_;
  Area packed_values_;
  Area statistics_;
  Area scores_;
  Area staged_biases_;  ///< A copy of each bias that is not rows of float32.
  Area results_;        ///< The unnormalised results.
};

}  // namespace

bool accepts(const Attention& attention) {
  // Every thread stages whole heads. If those are longer than the rows of scores, as when the channels of an
  // image attend to each other, plain GEMMs need less memory.
  constexpr Index kLongHead = 1024;
  const Index head_dim = std::max(attention.keys.shape.back(), attention.values.shape.back());
  if (head_dim > std::max(kLongHead, attention.keys.token_count())) return false;
  return has_contiguous_indices({&attention.queries, &attention.keys, &attention.values, &attention.output});
}

std::unique_ptr<Kernel> compile(const Attention& attention, const Setup& setup) {
  return std::make_unique<AttentionKernel>(attention, setup);
}

}  // namespace impasto::cpu
