#include "passes/rewriter.h"

#include <algorithm>

#include "passes/precision.h"

namespace impasto {

Rewriter::Rewriter(Program& program, const Target& target, Precision precision)
    : program_(program), target_(target), precision_(precision) {
  index();
}

void Rewriter::index() {
  uses_.assign(program_.storages.size(), {});
  removed_.assign(program_.steps.size(), false);
  inserted_.assign(program_.steps.size(), {});
  for (const View& view : program_.inputs) uses_[view.storage].is_external = true;
  for (const View& view : program_.outputs) uses_[view.storage].is_external = true;
  for (StepId step = 0; step < step_count(); ++step) link(step);
}

std::vector<StepId> Rewriter::readers(StorageId storage) const {
  return {uses_[storage].readers.begin(), uses_[storage].readers.end()};
}

std::optional<StepId> Rewriter::writer(StorageId storage) const { return uses_[storage].writer; }

bool Rewriter::is_intermediate(StorageId storage) const {
  return !uses_[storage].is_external && !program_.storages[storage].constant;
}

std::optional<StepId> Rewriter::only_reader(StorageId storage) const {
  const std::set<StepId>& readers = uses_[storage].readers;
  if (!is_intermediate(storage) || readers.size() != 1) return std::nullopt;
  return *readers.begin();
}

bool Rewriter::accepts(const Primitive& fused) const {
  return target_.accepts(fused, precision_of(fused, program_, precision_));
}

void Rewriter::replace(StepId step, Primitive primitive) {
  unlink(step);
  program_.steps[step].primitive = std::move(primitive);
  link(step);
}

void Rewriter::insert_before(StepId next, Primitive primitive, const std::optional<std::string>& name) {
  const StepId step = step_count();
  program_.steps.push_back({std::move(primitive), name.value_or(program_.steps[next].name)});
  removed_.push_back(false);
  inserted_.emplace_back();
  inserted_[next].push_back(step);
  link(step);
}

void Rewriter::remove(StepId step) {
  unlink(step);
  removed_[step] = true;
}

void Rewriter::remove_unused() {
  const auto is_unused = [&](const View* view) {
    return is_intermediate(view->storage) && uses_[view->storage].readers.empty();
  };
  for (StepId step = step_count() - 1; step >= 0; --step) {
    if (!removed_[step] && std::ranges::all_of(outputs_of(primitive(step)), is_unused)) remove(step);
  }
}

void Rewriter::compact() {
  StepId old_count = step_count();
  for (const std::vector<StepId>& steps : inserted_) old_count -= static_cast<StepId>(steps.size());
  std::vector<Step> ordered;
  for (StepId step = 0; step < old_count; ++step) move_into(ordered, step);
  program_.steps = std::move(ordered);
  index();
}

void Rewriter::move_into(std::vector<Step>& ordered, StepId step) {
  for (const StepId earlier : inserted_[step]) move_into(ordered, earlier);
  if (!removed_[step]) ordered.push_back(std::move(program_.steps[step]));
}

void Rewriter::link(StepId step) {
  uses_.resize(program_.storages.size());  // Fusions add constants.
  for (const View* view : inputs_of(primitive(step))) uses_[view->storage].readers.insert(step);
  for (const View* view : outputs_of(primitive(step))) uses_[view->storage].writer = step;
}

void Rewriter::unlink(StepId step) {
  for (const View* view : inputs_of(primitive(step))) uses_[view->storage].readers.erase(step);
  for (const View* view : outputs_of(primitive(step))) {
    if (uses_[view->storage].writer == step) uses_[view->storage].writer.reset();
  }
}

}  // namespace impasto
