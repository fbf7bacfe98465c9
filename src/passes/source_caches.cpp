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

}  // namespace

void add_source_caches(Program& program, const Target& target, Precision precision) {
  for (DenseBlock& block : dense_blocks(program)) {
    // A layer that the target refuses ends its block.
    while (block.size() > 1) {
      const std::optional<Shape> shape = target.source_cache_shape(*block.back(), precision);
      if (!shape) {
        block.pop_back();
        continue;
      }
      View memory{static_cast<StorageId>(program.storages.size()), DataType::Float32, 0, *shape,
                  dense_strides(*shape)};
      const auto refused = std::ranges::find_if(block, [&](const Convolution* layer) {
        Convolution candidate = *layer;
        candidate.source_cache = {memory};
        return !target.accepts(candidate, precision);
      });
      if (refused != block.end()) {
        block.erase(refused, block.end());
        continue;
      }
      memory = program.allocate(memory.type, memory.shape);
      for (std::size_t i = 0; i < block.size(); ++i)
        block[i]->source_cache = {memory, i > 0 ? static_cast<int>(block[i - 1]->sources.size()) : 0};
      break;
    }
  }
}

}  // namespace impasto
