#include "passes/source_caches.h"

#include <algorithm>
#include <map>

#include "passes/rewriter.h"

namespace impasto {
namespace {

using DenseBlock = std::vector<Convolution*>;

bool extends(const Convolution& later, const Convolution& earlier) {
  const auto is_same = [](const ConvolutionSource& a, const ConvolutionSource& b) {
    return same_elements(a.view, b.view) && a.upsample == b.upsample && !a.is_transformed() &&
           !b.is_transformed();
  };
  return later.sources.size() > earlier.sources.size() &&
         std::equal(earlier.sources.begin(), earlier.sources.end(), later.sources.begin(), is_same);
}

std::vector<DenseBlock> dense_blocks(Program& program) {
  std::vector<DenseBlock> blocks;
  std::map<StorageId, std::size_t> block_of;  // The key is a block's first source.
  for (Step& step : program.steps) {
    auto* conv = std::get_if<Convolution>(&step.primitive);
    if (conv == nullptr) continue;
    const auto [known, is_new] = block_of.try_emplace(conv->sources[0].view.storage);
    if (is_new || !extends(*conv, *blocks[known->second].back())) {
      known->second = blocks.size();
      blocks.emplace_back();
    }
    blocks[known->second].push_back(conv);
  }
  return blocks;
}

class CachePlanner {
 public:
  CachePlanner(Program& program, const Target& target, Precision precision)
      : program_(program), target_(target), precision_(precision) {
    for (Step& step : program.steps) {
      if (auto* conv = std::get_if<Convolution>(&step.primitive))
        writers_[{conv->output.storage, conv->output.offset}] = conv;
    }
  }

  void add_cache(DenseBlock block) {
    const std::optional<View> memory = accepted_memory(block);
    if (!memory) return;
    std::vector<SourceCache> caches;
    for (std::size_t i = 0; i < block.size(); ++i) {
      const std::size_t ready = i > 0 ? block[i - 1]->sources.size() : 0;
      const ResultCache place{*memory, i > 0 ? shape_for(*block[i - 1])->back() : 0};
      caches.push_back(
          {*memory, static_cast<int>(ready),
           block[i]->sources.size() == ready + 1 && fill_from_writer(block[i]->sources.back(), place)});
    }
    if (block.size() == 1 && !caches[0].has_last_source) return;
    program_.allocate(memory->type, memory->shape);
    for (std::size_t i = 0; i < block.size(); ++i) block[i]->source_cache = caches[i];
  }

 private:
  std::optional<Shape> shape_for(const Convolution& conv) const {
    return target_.source_cache_shape(conv, precision_);
  }

  /// Returns the memory that the program's next storage would be. A layer that the target refuses ends the
  /// block.
  std::optional<View> accepted_memory(DenseBlock& block) const {
    while (!block.empty()) {
      const std::optional<Shape> shape = shape_for(*block.back());
      if (!shape) return std::nullopt;
      View memory{static_cast<StorageId>(program_.storages.size()), DataType::Float32, 0, *shape,
                  dense_strides(*shape)};
      const auto refused = std::ranges::find_if(block, [&](const Convolution* layer) {
        Convolution candidate = *layer;
        candidate.source_cache = {memory};
        return !target_.accepts(candidate, precision_);
      });
      if (refused == block.end()) return memory;
      block.erase(refused, block.end());
    }
    return std::nullopt;
  }

  /// Makes the layer that computes a source write it to its place in a cache too, if it can.
  bool fill_from_writer(const ConvolutionSource& source, const ResultCache& place) {
    const auto found = writers_.find({source.view.storage, source.view.offset});
    if (found == writers_.end() || source.is_transformed() || source.upsample > 1) return false;
    Convolution candidate = *found->second;
    if (candidate.result_cache || !same_elements(candidate.output, source.view)) return false;
    candidate.result_cache = place;
    if (!target_.accepts(candidate, precision_)) return false;
    found->second->result_cache = place;
    return true;
  }

  Program& program_;
  const Target& target_;
  Precision precision_;
  /// The key is the storage and the offset of a layer's output.
  std::map<std::pair<StorageId, std::int64_t>, Convolution*> writers_;
};

}  // namespace

void add_source_caches(Program& program, const Target& target, Precision precision) {
  CachePlanner planner(program, target, precision);
  for (DenseBlock& block : dense_blocks(program)) planner.add_cache(std::move(block));
}

}  // namespace impasto
