#include "train/parameter_store.h"

#include "train/muon.h"

namespace impasto::train {

ParameterStore::ParameterStore(const Objective& objective, Optimizer::Kind optimizer, Backend& backend,
                               CommandQueue& commands, bool scales_loss)
    : commands_(commands), scales_loss_(scales_loss) {
  constexpr float kInitialScale = 4096;
  NamedTensors weights;
  const auto add_model = [&](const TrainableModel& trainable, std::string_view prefix) {
    for (const TensorInfo& weight : trainable.weights()) {
      entries_.push_back({std::string(prefix) + weight.name, weight.shape,
                          optimizer == Optimizer::Kind::Muon ? muon_matrix(weight.shape) : std::nullopt});
      weights[entries_.back().name] = trainable.model().weight(weight.name).converted(DataType::Float32);
    }
  };
  add_model(objective.model, "");
  if (objective.critic) add_model(*objective.critic, kCriticPrefix);

  place_entries(/*has_matrix=*/true);
  muon_size_ = slot_size_;
  place_entries(/*has_matrix=*/false);

  const Slot last = muon_size_ > 0 ? Updates : Gradients;
  buffer_ = backend.allocate(location(last, slot_size_).offset);
  const Tensor zeros(DataType::Float32, {slot_size_});
  for (int slot = FirstMoments; slot <= last; ++slot)
    commands.write(location(static_cast<Slot>(slot)), zeros.bytes());
  write(StepState{.loss_scale = scales_loss ? kInitialScale : 1});
  write(Weights, weights);
  if (muon_size_ > 0) plan_muon(backend);
}

void ParameterStore::place_entries(bool has_matrix) {
  for (Entry& entry : entries_) {
    if (entry.matrix.has_value() != has_matrix) continue;
    entry.first = slot_size_;
    slot_size_ += round_up(element_count(entry.shape), kStorageAlignment / sizeof(float));
  }
}

void ParameterStore::plan_muon(Backend& backend) {
  std::vector<Shape> matrices;
  std::vector<Location> ports;
  for (const Slot slot : {Directions, Updates}) {
    for (const Entry& entry : entries_) {
      if (!entry.matrix) continue;
      if (slot == Directions) matrices.push_back(*entry.matrix);
      ports.push_back(location(slot, entry.first));
    }
  }
  orthogonalization_.emplace(orthogonalization(matrices, backend.planar_channel_limit()), ports,
                             Precision::Fp32, backend, commands_);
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
  const auto groups = [&](Slot slot, std::int64_t first = 0) {
    return reinterpret_cast<Float4*>(location(slot, first).address());
  };
  const auto loss_address = [&](int index) { return reinterpret_cast<const float*>(loss(index).address()); };
  auto* state = reinterpret_cast<StepState*>(step_state().address());
  commands_.run(make_parallel_for(slot_size_ / Float4::kFloats, FindOverflow{groups(Gradients), state}));
  commands_.run(make_parallel_for(
      1,
      UpdateLossScale{{loss_address(0), loss_address(1), loss_address(2)}, state, optimizer, scales_loss_}));

  const auto rate = static_cast<float>(optimizer.rate);
  const auto momentum = static_cast<float>(optimizer.momentum);
  if (orthogonalization_) {
    const std::int64_t count = muon_size_ / Float4::kFloats;
    commands_.run(make_parallel_for(count, NesterovMomentum{groups(Gradients), groups(FirstMoments),
                                                            groups(Directions), state, momentum}));
    orthogonalization_->enqueue();
    commands_.run(make_parallel_for(count, ApplyUpdates{groups(Updates), groups(Weights), state, rate}));
  }
  if (muon_size_ == slot_size_) return;
  commands_.run(make_parallel_for(
      (slot_size_ - muon_size_) / Float4::kFloats,
      OptimizerStep{groups(Gradients, muon_size_), groups(Weights, muon_size_),
                    groups(FirstMoments, muon_size_), groups(SecondMoments, muon_size_), state,
                    optimizer.kind, rate, momentum, static_cast<float>(1 - optimizer.square_momentum)}));
}

NamedTensors ParameterStore::read(Slot slot) const {
  Tensor all(DataType::Float32, {slot_size_});
  commands_.read(all.bytes(), location(slot));
  commands_.finish();
  NamedTensors tensors;
  for (const Entry& entry : entries_)
    tensors[entry.name] = from_channels_last(&all.values<float>()[entry.first], entry.shape);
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
