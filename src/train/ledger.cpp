#include "train/ledger.h"

namespace impasto::train {

Ledger::Ledger(const Objective& objective, Backend& backend, CommandQueue& commands, bool scales)
    : commands_(commands), scales_(scales) {
  constexpr float kFirstScale = 4096;
  NamedTensors weights;
  const auto enter = [&](const Learner& learner, std::string_view prefix) {
    for (const TensorInfo& weight : learner.weights()) {
      entries_.push_back({std::string(prefix) + weight.name, weight.shape, floats_});
      floats_ += round_up(element_count(weight.shape), kStorageAlignment / sizeof(float));
      weights[entries_.back().name] = learner.model().weight(weight.name).converted(DataType::Float32);
    }
  };
  enter(objective.model, "");
  if (objective.critic) enter(*objective.critic, kCritic);

  buffer_ = backend.allocate(place(SheetCount).offset);
  const Tensor zeros(DataType::Float32, {floats_});
  for (const Sheet sheet : {Means, Squares, Gradients}) commands.write(place(sheet), zeros.bytes());
  write(Tally{.loss_scale = scales ? kFirstScale : 1});
  write(Weights, weights);
}

std::vector<Location> Ledger::ports(Location batch, Location target) const {
  std::vector<Location> ports;
  ports.reserve(2 * entries_.size());
  for (const Entry& entry : entries_) ports.push_back(place(Weights, entry.first));
  ports.insert(ports.end(), {batch, target, tally()});
  for (const Entry& entry : entries_) ports.push_back(place(Gradients, entry.first));
  ports.insert(ports.end(), {loss(0), loss(1), loss(2)});
  return ports;
}

void Ledger::descend(const Optimizer& optimizer) const {
  const auto quads = [&](Sheet sheet) { return reinterpret_cast<Quad*>(place(sheet).address()); };
  const auto number = [&](int index) { return reinterpret_cast<const float*>(loss(index).address()); };
  auto* now = reinterpret_cast<Tally*>(tally().address());
  commands_.run(make_parallel_for(floats_ / Quad::kFloats, FindOverflow{quads(Gradients), now}));
  commands_.run(make_parallel_for(1, Judge{{number(0), number(1), number(2)}, now, optimizer, scales_}));
  commands_.run(make_parallel_for(
      floats_ / Quad::kFloats,
      Descend{quads(Gradients), quads(Weights), quads(Means), quads(Squares), now, optimizer.kind,
              static_cast<float>(optimizer.rate), static_cast<float>(optimizer.momentum),
              static_cast<float>(1 - optimizer.square_momentum)}));
}

NamedTensors Ledger::read(Sheet sheet) const {
  Tensor all(DataType::Float32, {floats_});
  commands_.read(all.bytes(), place(sheet));
  commands_.finish();
  NamedTensors tensors;
  for (const auto& [name, shape, first] : entries_)
    tensors[name] = recover(&all.values<float>()[first], shape);
  return tensors;
}

void Ledger::write(Sheet sheet, const NamedTensors& tensors) const {
  Tensor all(DataType::Float32, {floats_});
  for (const Entry& entry : entries_) store(tensors.at(entry.name), &all.values<float>()[entry.first]);
  commands_.write(place(sheet), all.bytes());
  commands_.finish();
}

void Ledger::write(const Tally& tally) const {
  commands_.write(slot(0), std::as_bytes(std::span(&tally, 1)));
  commands_.finish();
}

}  // namespace impasto::train
