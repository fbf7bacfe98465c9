#include "backends/cuda/convolution/thin_sources.h"

#include <utility>

#include "backends/cuda/tensor_cores/staging.h"

namespace impasto::cuda {

std::optional<ConcatenatedSources> concatenate_thin_sources(const Convolution& conv, const Program& program) {
  constexpr std::int64_t kMaxElements = std::numeric_limits<int>::max();
  const auto first = std::find_if_not(conv.sources.begin(), conv.sources.end(), is_read_in_place);
  const auto end = std::find_if(first, conv.sources.end(), is_read_in_place);
  Shape shape{conv.output.shape[Batch], conv.sources[0].rows(), conv.sources[0].columns(), 0};
  for (auto source = first; source != end; ++source) shape[Channel] += source->view.shape[Channel];
  const std::int64_t channels = std::exchange(shape[Channel], round_up(shape[Channel], kVectorWidth));
  if (channels == 0 || channels > kMaxConcatChannels || conv.groups > 1 ||
      element_count(shape) > kMaxElements)
    return std::nullopt;

  ConcatenatedSources concatenated{
      conv, static_cast<std::size_t>(first - conv.sources.begin()), {first, end}};
  std::vector<ConvolutionSource>& sources = concatenated.conv.sources;
  sources.erase(sources.begin() + concatenated.index + 1,
                sources.begin() + concatenated.index + concatenated.parts.size());
  const View padded{static_cast<StorageId>(program.storages.size()), DataType::Float16, 0, shape,
                    dense_strides(shape)};
  sources[concatenated.index] = {{sliced(padded, Channel, 0, channels)}};
  return concatenated;
}

}  // namespace impasto::cuda
