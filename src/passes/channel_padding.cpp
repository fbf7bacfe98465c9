#include "passes/channel_padding.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "base/arithmetic.h"
#include "passes/precision.h"

namespace impasto {
namespace {

struct ChannelAxis {
  bool varies() const { return varies_along(*view, axis); }

  View* view;
  int axis;
};

/// Views of one step that have the same channels, so that all of them are padded or none.
using SharedChannels = std::vector<ChannelAxis>;

/// Whether the expression gives finite results for moderate inputs, as padding must, since a zero weight
/// would not cancel a NaN.
bool stays_finite(const Expr& expr) {
  constexpr std::array kSafe{Op::Add,     Op::Sub,  Op::Mul, Op::Min,  Op::Max,  Op::PRelu,
                             Op::Sigmoid, Op::Tanh, Op::Erf, Op::Gelu, Op::Silu, Op::Mish};
  return std::ranges::all_of(expr.instructions, [&](const Instruction& instruction) {
    const ExprArg& divisor = instruction.arguments[1];
    const bool is_safe = instruction.op == Op::Div
                             ? divisor.kind == ExprArg::Kind::Number && divisor.number != 0
                             : std::ranges::count(kSafe, instruction.op) > 0;
    return is_safe && std::ranges::all_of(instruction.arguments, [](const ExprArg& argument) {
             return std::isfinite(argument.number);
           });
  });
}

std::optional<int> contiguous_axis(const View& view) {
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] == 1) return axis;
  }
  return std::nullopt;
}

SharedChannels last_axes(std::initializer_list<View*> views) {
  SharedChannels shared;
  for (View* view : views) shared.push_back({view, view->rank() - 1});
  return shared;
}

std::vector<SharedChannels> channels_of(Convolution& conv) {
  const bool is_depthwise = conv.groups == conv.input_channels() && conv.groups == conv.output_channels();
  if (conv.sources.size() > 1 || conv.computed || (conv.groups > 1 && !is_depthwise)) return {};
  ConvolutionSource& source = conv.sources[0];
  SharedChannels inputs = last_axes({&source.view});
  for (std::optional<View>* factors : {&source.scale, &source.shift}) {
    if (*factors) inputs.push_back({&**factors, 1});
  }
  SharedChannels outputs = last_axes({&conv.output});
  for (Upsampled& operand : conv.operands) outputs.push_back({&operand.view, Channel});
  const bool pads_outputs = conv.phases() == 1 && !conv.norm && stays_finite(conv.epilogue);
  if (conv.groups == 1 && !pads_outputs) return {inputs};
  if (conv.groups == 1) return {inputs, outputs};
  if (!pads_outputs) return {};
  inputs.insert(inputs.end(), outputs.begin(), outputs.end());
  return {inputs};
}

/// Lists the channels of a step that can be padded.
std::vector<SharedChannels> paddable_channels(Primitive& primitive) {
  using List = std::vector<SharedChannels>;
  return std::visit(
      Overloaded{
          [](Convolution& conv) { return channels_of(conv); },
          [](Attention& attention) {
            return List{last_axes({&attention.queries, &attention.keys}),
                        last_axes({&attention.values, &attention.output})};
          },
          [](ChannelAttention& attention) {
            if (!(attention.min_length > 0)) return List{};  // A channel of zeros would be divided by zero.
            return List{
                last_axes({&attention.queries, &attention.keys, &attention.values, &attention.output})};
          },
          [](Elementwise& map) {
            const std::optional<int> axis = contiguous_axis(map.output);
            if (!axis || !stays_finite(map.expr)) return List{};
            SharedChannels shared{{&map.output, *axis}};
            for (View& input : map.inputs) shared.push_back({&input, *axis});
            return List{shared};
          },
          [](Reduce& reduce) {
            const std::optional<int> axis = contiguous_axis(reduce.input);
            const bool is_bounded = reduce.kind != Reduce::Kind::Sum && reduce.kind != Reduce::Kind::Product;
            if (!axis || !is_bounded || reduce.output.shape[*axis] == 1) return List{};
            return List{{{&reduce.input, *axis}, {&reduce.output, *axis}}};
          },
          [](auto& /*other*/) { return List{}; },
      },
      primitive);
}

/// The length of a run before and after padding. Element `i` of a storage moves to
/// `i / from * to + i % from`.
struct Padding {
  std::int64_t of(std::int64_t count) const { return count / from * to; }

  /// Pads a view. Returns false if it does not consist of whole runs.
  bool apply(ChannelAxis channels) const {
    View& view = *channels.view;
    if (view.shape[channels.axis] % from != 0) return false;
    view.shape[channels.axis] = of(view.shape[channels.axis]);
    if (!channels.varies()) return true;
    if (view.offset % from != 0 || view.strides[channels.axis] != 1) return false;
    view.offset = of(view.offset);
    for (int axis = 0; axis < view.rank(); ++axis) {
      if (axis == channels.axis) continue;
      if (view.shape[axis] > 1 && view.strides[axis] % from != 0) return false;
      view.strides[axis] = of(view.strides[axis]);
    }
    return true;
  }

  void pad_outputs(ConvWeights& filter, std::vector<float>& bias) const {
    std::vector<int> order(of(filter.extents().outputs));
    std::vector<float> gains(order.size());
    std::vector<float> biases(order.size());
    for (int output = 0; output < filter.extents().outputs; ++output) {
      const std::int64_t place = of(output) + output % from;
      order[place] = output;
      gains[place] = 1;
      biases[place] = bias[output];
    }
    filter = filter.reordered(std::move(order)).scaled(std::move(gains));
    bias = std::move(biases);
  }

  ConvWeights with_padded_inputs(const ConvWeights& filter) const {
    return filter.with_mapped_taps(static_cast<int>(of(filter.extents().inputs)),
                                   "runs " + std::to_string(from) + ' ' + std::to_string(to),
                                   [padding = *this](std::span<const float> tap, std::span<float> padded) {
                                     std::ranges::fill(padded, 0.0F);
                                     for (std::int64_t first = 0; first < std::ssize(tap);
                                          first += padding.from)
                                       std::copy_n(&tap[first], padding.from, &padded[padding.of(first)]);
                                   });
  }

  /// Gives a convolution the weights for its views, which are padded already.
  void pad_weights(Convolution& conv) const {
    const auto inputs = static_cast<int>(conv.sources[0].view.shape[Channel]);
    if (conv.groups > 1) conv.groups = inputs;
    conv.change_weights([&](ConvWeights& filter, std::vector<float>& bias) {
      if (filter.extents().inputs * conv.groups != inputs) filter = with_padded_inputs(filter);
      if (filter.extents().outputs != conv.phases() * conv.output_channels()) pad_outputs(filter, bias);
    });
  }

  int from;
  int to;
};

class ChannelPadder {
 public:
  ChannelPadder(Program& program, const Target& target, Precision precision)
      : program_(program),
        target_(target),
        precision_(precision),
        users_(program.storages.size()),
        is_fixed_(program.storages.size()),
        pads_with_zeros_(program.storages.size(), true) {
    for (std::size_t step = 0; step < program.steps.size(); ++step) {
      Primitive& primitive = program.steps[step].primitive;
      for (const View* view : views_of(primitive)) users_[view->storage].push_back(step);
      const auto* conv = std::get_if<Convolution>(&primitive);
      if (conv != nullptr && conv->epilogue.is_identity()) continue;
      for (const View* output : outputs_of(primitive)) pads_with_zeros_[output->storage] = false;
    }
    for (const View& view : program.inputs) is_fixed_[view.storage] = true;
    for (const View& view : program.outputs) is_fixed_[view.storage] = true;
  }

  /// Pads the storage of some runs, with all storages that share its channels, or else none of them.
  void try_padding(StorageId first, Padding padding) {
    if (is_fixed_[first]) return;
    const std::set<StorageId> storages = connected_to(first);
    const bool can_move = std::ranges::none_of(storages, [&](StorageId id) {
      return is_fixed_[id] || program_.storages[id].constant ||
             program_.storages[id].count % padding.from != 0;
    });
    for (const StorageId id : storages) is_fixed_[id] = true;
    if (!can_move) return;

    std::map<std::size_t, Primitive> changed;
    for (const StorageId id : storages) {
      for (const std::size_t step : users_[id]) {
        const auto [entry, is_new] = changed.try_emplace(step, program_.steps[step].primitive);
        if (is_new && !pad_step(entry->second, storages, padding)) return;
      }
    }
    for (auto& [step, primitive] : changed) program_.steps[step].primitive = std::move(primitive);
    for (const StorageId id : storages) program_.storages[id].count = padding.of(program_.storages[id].count);
  }

 private:
  static bool reaches(const SharedChannels& shared, const std::set<StorageId>& storages) {
    return std::ranges::any_of(shared, [&](const ChannelAxis& channels) {
      return channels.varies() && storages.contains(channels.view->storage);
    });
  }

  std::set<StorageId> connected_to(StorageId first) {
    std::set<StorageId> storages{first};
    for (std::vector pending{first}; !pending.empty();) {
      const StorageId id = pending.back();
      pending.pop_back();
      if (is_fixed_[id]) continue;
      for (const std::size_t step : users_[id]) {
        for (const SharedChannels& shared : paddable_channels(program_.steps[step].primitive)) {
          if (!reaches(shared, storages)) continue;
          for (const ChannelAxis& channels : shared) {
            if (channels.varies() && storages.insert(channels.view->storage).second)
              pending.push_back(channels.view->storage);
          }
        }
      }
    }
    return storages;
  }

  /// Scores are sums over the padding too, so that of the queries or of the keys must be zeros. Their norms
  /// need zeros in both.
  bool keeps_scores(const Attention& attention, const std::set<StorageId>& storages) const {
    const std::array factors{attention.queries.storage, attention.keys.storage};
    const auto has_zeros = [&](StorageId id) { return storages.contains(id) && pads_with_zeros_[id]; };
    return std::ranges::none_of(factors, [&](StorageId id) { return storages.contains(id); }) ||
           std::ranges::count_if(factors, has_zeros) >= (attention.cosine ? 2 : 1);
  }

  bool pad_step(Primitive& primitive, const std::set<StorageId>& storages, Padding padding) const {
    auto unpadded = std::ranges::count_if(views_of(primitive),
                                          [&](const View* view) { return storages.contains(view->storage); });
    auto* channel_attention = std::get_if<ChannelAttention>(&primitive);
    if (channel_attention != nullptr && channel_attention->keys.shape.back() != padding.from) return false;
    for (const SharedChannels& shared : paddable_channels(primitive)) {
      if (!reaches(shared, storages)) continue;
      for (const ChannelAxis& channels : shared) {
        if (!padding.apply(channels)) return false;
        unpadded -= channels.varies() ? 1 : 0;
      }
    }
    if (unpadded > 0) return false;

    if (auto* conv = std::get_if<Convolution>(&primitive)) padding.pad_weights(*conv);
    if (channel_attention != nullptr) channel_attention->padding_channels = padding.to - padding.from;
    const auto* attention = std::get_if<Attention>(&primitive);
    if (attention != nullptr && !keeps_scores(*attention, storages)) return false;
    return target_.accepts(primitive, precision_of(primitive, program_, precision_));
  }

  Program& program_;
  const Target& target_;
  Precision precision_;
  std::vector<std::vector<std::size_t>> users_;  ///< The steps that read or write each storage.
  /// Marks the program's inputs and outputs, and the storages that have been tried.
  std::vector<bool> is_fixed_;
  /// Marks the storages that only layers without an epilogue write, whose padding would be zeros.
  std::vector<bool> pads_with_zeros_;
};

/// Whether the step combines two parts of one tensor.
bool is_gate(const Elementwise& map) {
  return map.inputs.size() >= 2 && map.inputs[0].storage == map.inputs[1].storage &&
         map.inputs[0].offset != map.inputs[1].offset;
}

}  // namespace

void pad_channels(Program& program, const Target& target, Precision precision, int alignment) {
  ChannelPadder padder(program, target, precision);
  const auto pad = [&](const View& run, int axis) {
    const auto length = static_cast<int>(run.shape[axis]);
    const int padded = round_up(length, alignment);
    // More padding than a quarter would cost the layers more than the alignment saves.
    if (padded > length && 4 * padded <= 5 * length) padder.try_padding(run.storage, {length, padded});
  };
  for (const Step& step : program.steps) {
    if (const auto* attention = std::get_if<ChannelAttention>(&step.primitive))
      pad(attention->queries, attention->queries.rank() - 1);
    if (const auto* attention = std::get_if<Attention>(&step.primitive)) {
      pad(attention->queries, attention->queries.rank() - 1);
      pad(attention->values, attention->values.rank() - 1);
    }
  }
  // The later steps come first, since a gate's halves are shorter runs than the depthwise layer's before it.
  // Kernels for these steps take half a vector at a time.
  const auto is_misaligned = [&](const View& run, int axis) {
    return run.shape[axis] % (alignment / 2) != 0;
  };
  for (const Step& step : program.steps | std::views::reverse) {
    const auto* conv = std::get_if<Convolution>(&step.primitive);
    if (conv != nullptr && conv->groups > 1 && is_misaligned(conv->output, Channel))
      pad(conv->output, Channel);
    const auto* map = std::get_if<Elementwise>(&step.primitive);
    const std::optional<int> axis =
        map != nullptr && is_gate(*map) ? contiguous_axis(map->output) : std::nullopt;
    if (axis && is_misaligned(map->output, *axis)) pad(map->output, *axis);
  }
}

}  // namespace impasto
