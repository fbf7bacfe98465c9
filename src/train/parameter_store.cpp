#include "train/parameter_store.h"

namespace impasto::train {

ParameterStore::ParameterStore(const Objective& objective, Backend& backend, CommandQueue& commands,
                               bool scales_loss)
    : commands_(commands), scales_loss_(scales_loss) {
  constexpr float kInitialScale = 4096;
  NamedTensors weights;
  const auto add_model = [&](const TrainableModel& trainable, std::string_view prefix) {
    for (const TensorInfo& weight : trainable.weights()) {
      entries_.push_back({std::string(prefix) + weight.name, weight.shape, slot_size_});
      slot_size_ += round_up(element_count(weight.shape), kStorageAlignment / sizeof(float));
      weights[entries_.back().name] = trainable.model().weight(weight.name).converted(DataType::Float32);
    }
  };
  add_model(objective.model, "");
  if (objective.critic) add_model(*objective.critic, kCriticPrefix);

  buffer_ = backend.allocate(location(SlotCount).offset);
  const Tensor zeros(DataType::Float32, {slot_size_});
  for (const Slot slot : {FirstMoments, SecondMoments, Gradients})
    commands.write(location(slot), zeros.bytes());
  write(StepState{.loss_scale = scales_loss ? kInitialScale : 1});
  write(Weights, weights);
}

std::vector<Location> ParameterStore::ports(Location batch, Location target) const {
  std::vector<Location> ports;
  ports.reserve(2 * entries_.size());
  for (const Entry& entry : entries_) ports.push_back(location(Weights, entry.first));
  ports.insert(ports.end(), {batch, target, step_state()});
  for (const Entry& entry : entries_) ports.push_back(location(Gradients, entry.first));
  ports.insert(ports.end(), {loss(0), loss(1), loss(2)});
  return ports;
}

void ParameterStore::enqueue_update(const Optimizer& optimizer) const {
  const auto groups = [&](Slot slot) { return reinterpret_cast<Float4*>(location(slot).address()); };
  const auto loss_address = [&](int index) { return reinterpret_cast<const float*>(loss(index).address()); };
  auto* state = reinterpret_cast<StepState*>(step_state().address());
  commands_.run(make_parallel_for(slot_size_ / Float4::kFloats, FindOverflow{groups(Gradients), state}));
  commands_.run(make_parallel_for(
      1,
      UpdateLossScale{{loss_address(0), loss_address(1), loss_address(2)}, state, optimizer, scales_loss_}));
  commands_.run(make_parallel_for(
      slot_size_ / Float4::kFloats,
      OptimizerStep{groups(Gradients), groups(Weights), groups(FirstMoments), groups(SecondMoments), state,
                    optimizer.kind, static_cast<float>(optimizer.rate),
                    static_cast<float>(optimizer.momentum),
                    static_cast<float>(1 - optimizer.square_momentum)}));
}

NamedTensors ParameterStore::read(Slot slot) const {
  Tensor all(DataType::Float32, {slot_size_});
  commands_.read(all.bytes(), location(slot));
  commands_.finish();
  NamedTensors tensors;
  for (const auto& [name, shape, first] : entries_)
    tensors[name] = from_channels_last(&all.values<float>()[first], shape);
  return tensors;
}

void ParameterStore::write(Slot slot, const NamedTensors& tensors) const {
  Tensor all(DataType::Float32, {slot_size_});
  for (const Entry& entry : entries_)
    to_channels_last(tensors.at(entry.name), &all.values<float>()[entry.first]);
  commands_.write(location(slot), all.bytes());
  commands_.finish();
}

void ParameterStore::write(const StepState& step_state) const {
  commands_.write(scalar(0), std::as_bytes(std::span(&step_state, 1)));
  commands_.finish();
}

}  // namespace impasto::train
