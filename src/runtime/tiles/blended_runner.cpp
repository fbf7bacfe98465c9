#include "runtime/tiles/blended_runner.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "runtime/tiles/copies.h"
#include "runtime/tiles/feathering.h"
#include "runtime/tiles/map_store.h"
#include "runtime/tiles/piecewise_runner.h"
#include "runtime/tiles/subgraph.h"

namespace impasto::tiles {
namespace {

bool is_one_image(const InputSpec& value) {
  return value.type == DataType::Float32 && value.shape.size() == 4 && value.shape[0] == 1;
}

std::size_t bytes_in(const InputSpec& value) { return element_count(value.shape) * size_of(value.type); }

/// Runs a model with a `BlendedTiling`. The values that pass between its stages are indexed in this order:
/// the model's inputs, the images that are tiled, the earlier values that each tile reads uncropped, and the
/// blended image. All but the model's inputs live in a `MapStore`.
class BlendedRunner final : public PiecewiseRunner {
 public:
  BlendedRunner(const Model& model, std::span<const InputSpec> inputs, const RunnerContext& context)
      : tiling_(Internals::state(model).blended.value()), input_count_(inputs.size()) {
    const Graph& graph = Internals::state(model).graph;
    const int planar_limit = context.backend.planar_channel_limit();
    std::vector<SubgraphInput> given;
    for (std::size_t i = 0; i < inputs.size(); ++i) given.push_back({graph.inputs[i], inputs[i]});
    values_ = given;

    const std::vector<TensorInfo> crossing = values_for_tiles(graph);
    const LoweredSubgraph before = lower_subgraph(model, given, crossing, planar_limit);
    for (std::size_t i = 0; i < crossing.size(); ++i) {
      const View& view = before.program.outputs[i];
      values_.push_back({{crossing[i].name, view.type, view.shape}, {view.type, view.shape}});
    }
    plan_tile(
        lower_subgraph(model, values_in_tile(), {TensorInfo{.name = tiling_.tile_output}}, planar_limit),
        context);

    // The last stage recomputes what it needs of the first, which is cheaper than storing it.
    given.push_back(values_.back());
    LoweredSubgraph after = lower_subgraph(model, given, graph.outputs, planar_limit);
    std::ranges::replace(after.input_indices, input_count_, values_.size() - 1);

    const RunnerContext rest = place_maps(context);
    pre_stage_ = plan_stage(before, rest);
    post_stage_ = plan_stage(after, rest);
    declare_signature();
    describe();
  }

  const Program& program() const override { return signature_; }
  const PlanInfo& info() const override { return info_; }
  std::size_t host_bytes() const override {
    return maps_.host_bytes() + pre_stage_.runner->host_bytes() + post_stage_.runner->host_bytes();
  }

  void bind(Backend& backend, CommandQueue& commands, const Buffer& arena, Location overflow) override {
    pre_stage_.runner->bind(backend, commands, arena, overflow);
    post_stage_.runner->bind(backend, commands, arena, overflow);
    tile_.bind(backend, commands, arena, overflow);
    tile_.command_buffer = commands.record(tile_.binding.dispatches);
    maps_.bind(backend, {&arena, info_.arena_bytes - maps_.arena_bytes()});
    for (TileAxis& tile_axis : axes_) {
      tile_axis.on_device = backend.allocate(tile_axis.weights.bytes().size());
      commands.write({tile_axis.on_device.get()}, tile_axis.weights.bytes());
    }
  }

  void emit(CommandSink& sink, std::span<const PitchedMemory> inputs,
            std::span<const PitchedMemory> outputs) const override {
    std::vector<PitchedMemory> addresses(inputs.begin(), inputs.end() - int{signature_.counts_runs});
    for (std::size_t map = 0; addresses.size() < values_.size(); ++map) addresses.push_back(maps_.rows(map));
    const auto emit_stage = [&](const OuterStage& stage, std::span<const PitchedMemory> results) {
      std::vector<PitchedMemory> sources;
      for (const std::size_t value : stage.values) sources.push_back(addresses[value]);
      if (stage.runner->program().counts_runs) sources.push_back(inputs.back());
      stage.runner->emit(sink, sources, results);
    };
    emit_stage(pre_stage_, std::span(addresses).subspan(input_count_, addresses.size() - input_count_ - 1));
    if (const Program& tile = tile_.plan->program(); tile.counts_runs)
      sink.copy({tile_.input(tile.inputs.size() - 1), inputs.back(), sizeof(std::int64_t), 1});
    emit_tiles(sink, addresses);
    emit_stage(post_stage_, outputs);
  }

  std::vector<const InterpolatedKernel*> interpolated_kernels() const override {
    std::vector<const InterpolatedKernel*> all = pre_stage_.runner->interpolated_kernels();
    tile_.append_interpolated(all);
    std::ranges::copy(post_stage_.runner->interpolated_kernels(), std::back_inserter(all));
    return all;
  }

 private:
  /// The stage that runs the nodes before the tiles, or the one that runs those after them.
  struct OuterStage {
    std::unique_ptr<Runner> runner;
    std::vector<std::size_t> values;  ///< For each of the stage's inputs, its index in `values_`.
  };

  /// The tiles along one image axis, with their feathering weights.
  struct TileAxis {
    RowCopy load_weights(PitchedMemory to, std::int64_t tile) const {
      const std::size_t bytes = weights.bytes().size() / axis.count();
      return {to, dense_rows(Location{on_device.get(), tile * bytes}), bytes, 1};
    }

    FeatheredAxis axis;
    Tensor weights = axis.weights();
    std::unique_ptr<Buffer> on_device;
  };

  bool is_tiled(std::size_t value) const {
    return value >= input_count_ && value < input_count_ + tiling_.inputs.size();
  }

  std::vector<TensorInfo> values_for_tiles(const Graph& graph) const {
    if (tiling_.first_node > tiling_.end_node || tiling_.end_node > graph.nodes.size() ||
        tiling_.inputs.empty() || tiling_.inputs.size() != tiling_.tile_inputs.size())
      fail("the part of the model that is to run in tiles has no valid nodes or inputs");
    std::vector<TensorInfo> values;
    for (const std::string& name : tiling_.inputs) values.push_back({.name = name});
    for (const std::string& name : values_read_from_earlier(graph, tiling_.first_node, tiling_.end_node)) {
      if (std::ranges::count(tiling_.tile_inputs, name) == 0)
        values.push_back({.name = name, .has_type = false});
    }
    return values;
  }

  std::vector<SubgraphInput> values_in_tile() const {
    std::vector<SubgraphInput> seen = values_;
    const Shape& first = values_[input_count_].spec.shape;
    for (std::size_t i = 0; i < tiling_.inputs.size(); ++i) {
      auto& [declared, spec] = seen[input_count_ + i];
      if (!is_one_image(spec) || spec.shape[2] != first[2] || spec.shape[3] != first[3])
        fail("cannot cut {:?}, of the shape {}, into blended tiles", declared.name, to_string(spec.shape));
      spec.shape = {1, spec.shape[1], tiling_.tile.height, tiling_.tile.width};
      declared = {tiling_.tile_inputs[i], spec.type, spec.shape};
    }
    return seen;
  }

  /// Plans the tile with its feathering steps, and appends the blended image to `values_`.
  void plan_tile(LoweredSubgraph tile, const RunnerContext& context) {
    const View result = tile.program.outputs[0];
    if (!is_one_image({result.type, result.shape}) || result.count() == 0)
      fail("cannot blend tiles whose results have the shape {}", to_string(result.shape));
    const Shape& picture = values_[input_count_].spec.shape;
    axes_.push_back({{tiling_, picture[2], tiling_.tile.height, result.shape[2]}});
    axes_.push_back({{tiling_, picture[3], tiling_.tile.width, result.shape[3]}});
    const Shape blend{1, result.shape[1], axes_[0].axis.output_extent(), axes_[1].axis.output_extent()};
    values_.push_back({{tiling_.output, result.type, blend}, {result.type, blend}});

    tile_values_ = std::move(tile.input_indices);
    tile_.plan = plan_untiled(std::move(tile.program), context,
                              [&](Program& fused) { feathering_ = append_feathering(fused); });
  }

  /// Places the feature maps in the arena or in host memory. Returns the context for the outer stages, which
  /// get the remaining memory.
  RunnerContext place_maps(RunnerContext context) {
    std::vector<std::size_t> sizes;
    for (const SubgraphInput& value : std::span(values_).subspan(input_count_))
      sizes.push_back(bytes_in(value.spec));
    const std::size_t budget = std::min(context.arena_limit(), context.free_device_memory() / 2);
    const std::size_t tile_bytes = round_up(tile_.plan->info().arena_bytes, kStorageAlignment);
    maps_ = MapStore(sizes, budget - std::clamp(tile_bytes, budget / 2, budget));
    if (const std::size_t free = context.free_host_memory(); maps_.host_bytes() > free) {
      fail("not enough memory: blending the tiles at this size needs {} MB, and {} MB are free",
           maps_.host_bytes() >> 20, free >> 20);
    }
    context.options.tile_side = 0;
    if (context.options.memory_limit != 0) context.options.memory_limit -= maps_.arena_bytes();
    context.device_credit -= static_cast<std::int64_t>(maps_.arena_bytes());
    context.host_credit -= static_cast<std::int64_t>(maps_.host_bytes());
    return context;
  }

  static OuterStage plan_stage(const LoweredSubgraph& stage, const RunnerContext& context) {
    try {
      return {make_runner(stage.program, context), stage.input_indices};
    } catch (const DoesNotFit& error) {
      fail("{}", error.what());  // Smaller blended tiles would not help.
    }
  }

  void declare_signature() {
    for (const SubgraphInput& input : std::span(values_).first(input_count_))
      signature_.inputs.push_back(signature_.allocate(input.spec.type, input.spec.shape));
    for (const View& output : post_stage_.runner->program().outputs)
      signature_.outputs.push_back(signature_.allocate(output.type, output.shape));
    const auto inherit = [&](const Program& stage, const std::vector<std::size_t>& values) {
      for (const int input : stage.pinned_inputs)
        signature_.pinned_inputs.push_back(static_cast<int>(values[input]));
      signature_.counts_runs = signature_.counts_runs || stage.counts_runs;
    };
    inherit(pre_stage_.runner->program(), pre_stage_.values);
    inherit(tile_.plan->program(), tile_values_);
    inherit(post_stage_.runner->program(), post_stage_.values);
    if (signature_.counts_runs) signature_.inputs.push_back(signature_.allocate(DataType::Int64, {}));
  }

  void describe() {
    info_ = {.outputs = post_stage_.runner->info().outputs,
             .precision = tile_.plan->info().precision,
             .tiles = axes_[0].axis.count() * axes_[1].axis.count()};
    const auto add_stage = [&](const PlanInfo& stage, StepInfo step, std::int64_t runs) {
      add_cost(step, stage, static_cast<double>(runs));
      info_.steps.push_back(std::move(step));
      info_.arena_bytes = std::max(info_.arena_bytes, stage.arena_bytes + maps_.arena_bytes());
      info_.live_bytes = std::max(info_.live_bytes, stage.live_bytes + maps_.arena_bytes());
      for (const std::string& note : stage.notes) {
        if (std::ranges::count(info_.notes, note) == 0) info_.notes.push_back(note);
      }
    };
    const std::string tiles =
        fmt::format("{} blended tiles of {}x{}", info_.tiles, tiling_.tile.width, tiling_.tile.height);
    add_stage(pre_stage_.runner->info(), {"pass 1", "before the tiles", "tiles"}, 1);
    add_stage(tile_.plan->info(), {"pass 2", tiles, "tiles"}, info_.tiles);
    add_stage(post_stage_.runner->info(), {"pass 3", "after the tiles", "tiles"}, 1);
  }

  /// A plan does not overwrite its inputs, so the inputs that all tiles share are copied only once.
  void emit_tiles(CommandSink& sink, std::span<const PitchedMemory> addresses) const {
    for (std::size_t i = 0; i < tile_values_.size(); ++i) {
      const std::size_t value = tile_values_[i];
      if (!is_tiled(value)) sink.copy({tile_.input(i), addresses[value], bytes_in(values_[value].spec), 1});
    }
    const auto in_map = [&](std::size_t value, Range rows, Range columns) {
      const Shape& shape = values_[value].spec.shape;
      return ArrayBox{shape, {{0, 1}, {0, shape[1]}, rows, columns}};
    };
    const auto load = [&](PitchedMemory to, std::size_t value, const ArrayBox& part) {
      emit_copies(sink, copies_between({extents(part.box)}, part, sizeof(float)), to, addresses[value]);
    };
    const TileAxis& down = axes_[0];
    const TileAxis& across = axes_[1];
    for (std::int64_t row = 0; row < down.axis.count(); ++row) {
      sink.copy(down.load_weights(tile_.input(feathering_.row_weights), row));
      for (std::int64_t column = 0; column < across.axis.count(); ++column) {
        sink.copy(across.load_weights(tile_.input(feathering_.column_weights), column));
        for (std::size_t i = 0; i < tile_values_.size(); ++i) {
          const std::size_t value = tile_values_[i];
          if (is_tiled(value))
            load(tile_.input(i), value, in_map(value, down.axis.input(row), across.axis.input(column)));
        }
        const std::size_t blend = values_.size() - 1;
        const ArrayBox part = in_map(blend, down.axis.output(row), across.axis.output(column));
        load(tile_.input(feathering_.blend), blend, part);
        sink.run(tile_);
        emit_copies(sink, copies_between(part, {extents(part.box)}, sizeof(float)), addresses[blend],
                    tile_.output(0));
      }
    }
  }

  BlendedTiling tiling_;
  std::size_t input_count_;
  std::vector<SubgraphInput> values_;
  MapStore maps_;
  OuterStage pre_stage_;
  OuterStage post_stage_;
  BoundPlan tile_;
  /// For each of the tile's inputs before the feathering inputs, its index in `values_`.
  std::vector<std::size_t> tile_values_;
  FeatheringInputs feathering_;
  std::vector<TileAxis> axes_;  ///< The vertical axis, and then the horizontal one.
  Program signature_;           ///< A program with the model's inputs and outputs, and no steps.
  PlanInfo info_;
};

}  // namespace

std::unique_ptr<Runner> make_blended_runner(const Model& model, std::span<const InputSpec> inputs,
                                            const RunnerContext& context) {
  return std::make_unique<BlendedRunner>(model, inputs, context);
}

}  // namespace impasto::tiles
