#include "train/loader.h"

#include <cmath>

#include "base/fail.h"
#include "runtime/submission.h"

namespace impasto::train {
namespace {

constexpr int kSlots = 3;
enum Purpose : std::uint8_t { Order, Augmentation };

void upload(const Queue& queue, const DeviceTensor& to, const Tensor& from) {
  Submission work(queue, {from}, {to});
  work.copy_in(Internals::state(to).location(), from);
  std::move(work).start();
}

}  // namespace

Loader::Loader(const Recipe& recipe, const Queue& queue, std::uint64_t seed)
    : recipe_(recipe),
      queue_(queue),
      copies_(queue.device()),
      preparation_(recipe.preparation, queue, {.precision = Precision::Fp32}),
      // A GPU outruns one thread, and leaves the cores to it.
      pool_(queue.device().is_gpu() ? queue.device().threads() : 1),
      rng_(seed) {
  const Device& device = queue.device();
  const Shape pixels{recipe.batch, recipe.sample[0], recipe.sample[1], recipe.sample[2]};
  const Shape numbers{recipe.batch, RawBatch::kNumbers};
  for (int i = 0; i < kSlots; ++i) {
    const RawBatch batch{device.host_tensor(DataType::UInt8, pixels),
                         device.host_tensor(DataType::Float32, numbers)};
    slots_.push_back({batch, {device, DataType::UInt8, pixels}, {device, DataType::Float32, numbers}});
  }
}

const RawBatch& Loader::load(std::span<const Pick> picks) {
  Slot& slot = slots_[loads_ % kSlots];
  if (loads_++ >= kSlots) slot.numbers.writer().wait();
  pool_.run(std::ssize(picks), [&](std::int64_t index, int /*thread*/) {
    Tensor sample = sample_of(slot.raw.pixels, index);
    std::ranges::copy(recipe_.draw(picks[index].picture, picks[index].rng, sample),
                      &slot.raw.numbers.values<float>()[index * RawBatch::kNumbers]);
  });
  upload(copies_, slot.pixels, slot.raw.pixels);
  upload(copies_, slot.numbers, slot.raw.numbers);
  const NamedInputs inputs{{"pixels", slot.pixels}, {"numbers", slot.numbers}};
  if (batch_) {
    preparation_.submit(inputs, {batch_->input, batch_->target});
  } else {
    const std::vector<DeviceTensor> outputs = preparation_.submit(inputs);
    batch_ = {outputs[0], outputs[1]};
  }
  return slot.raw;
}

std::int64_t Loader::picture_for(std::int64_t sample) {
  const std::int64_t count = std::ssize(recipe_.split.training);
  if (std::exchange(epoch_, sample / count) != sample / count) {
    order_ = recipe_.split.training;
    rng_.split(Order).split(epoch_).shuffle(std::span(order_));
  }
  return order_[sample % count];
}

const Batch& Loader::batch(std::int64_t step) {
  std::vector<Pick> picks;
  for (std::int64_t sample = step * recipe_.batch; sample < (step + 1) * recipe_.batch; ++sample)
    picks.push_back({picture_for(sample), rng_.split(Augmentation).split(sample)});
  load(picks);
  return *batch_;
}

std::unique_ptr<Exam> Loader::examine(const Model& model) {
  std::unique_ptr<Exam> exam = recipe_.new_exam();
  Session session(model, queue_, {.precision = Precision::Fp32});
  for (std::span left(recipe_.split.held_out); !left.empty();) {
    const std::int64_t count = std::min(std::ssize(left), recipe_.batch);
    std::vector<Pick> picks;
    for (const std::int64_t picture : left.first(count)) picks.push_back({picture});
    const RawBatch& raw = load(picks);
    const Tensor input = queue_.read(batch_->input);
    const Tensor output = session.run({{model.info().inputs[0].name, input}})[0].converted(DataType::Float32);
    if (!std::ranges::all_of(output.values<float>(), [](float value) { return std::isfinite(value); }))
      fail("the model gives NaN or infinity on held-out pictures; use a lower rate");
    exam->add(raw, input, queue_.read(batch_->target), output, count);
    left = left.subspan(count);
  }
  return exam;
}

}  // namespace impasto::train
