#include "train/data_loader.h"

#include <cmath>

#include "base/fail.h"
#include "runtime/submission.h"

namespace impasto::train {
namespace {

constexpr int kRingSize = 3;
enum RngStream : std::uint8_t { Order, Augmentation };

void upload(const Queue& queue, const DeviceTensor& to, const Tensor& from) {
  Submission work(queue, {from}, {to});
  work.copy_in(Internals::state(to).location(), from);
  std::move(work).start();
}

}  // namespace

DataLoader::DataLoader(const Recipe& recipe, const Queue& queue, std::uint64_t seed)
    : recipe_(recipe),
      queue_(queue),
      copy_queue_(queue.device()),
      preprocessing_(recipe.preprocessing, queue, {.precision = Precision::Fp32}),
      // One thread cannot feed a GPU, which leaves the cores free. On the CPU, the step needs them.
      pool_(queue.device().is_gpu() ? queue.device().threads() : 1),
      rng_(seed) {
  const Device& device = queue.device();
  const Shape pixels{recipe.batch, recipe.sample[0], recipe.sample[1], recipe.sample[2]};
  const Shape scalars{recipe.batch, RawBatch::kScalars};
  for (int i = 0; i < kRingSize; ++i) {
    const RawBatch batch{device.host_tensor(DataType::UInt8, pixels),
                         device.host_tensor(DataType::Float32, scalars)};
    ring_.push_back({batch, {device, DataType::UInt8, pixels}, {device, DataType::Float32, scalars}});
  }
}

const RawBatch& DataLoader::load(std::span<const SampleRequest> requests, double progress) {
  Staging& staging = ring_[loads_ % kRingSize];
  if (loads_++ >= kRingSize) staging.scalars.writer().wait();
  pool_.run(std::ssize(requests), [&](std::int64_t index, int /*thread*/) {
    Tensor sample = sample_of(staging.raw.pixels, index);
    float* scalars = &staging.raw.scalars.values<float>()[index * RawBatch::kScalars];
    std::ranges::copy(recipe_.draw(requests[index].picture, requests[index].rng, sample), scalars);
    scalars[RawBatch::kProgress] = static_cast<float>(progress);
  });
  upload(copy_queue_, staging.pixels, staging.raw.pixels);
  upload(copy_queue_, staging.scalars, staging.raw.scalars);
  const NamedInputs inputs{{"pixels", staging.pixels}, {"scalars", staging.scalars}};
  if (batch_) {
    preprocessing_.submit(inputs, {batch_->input, batch_->target});
  } else {
    const std::vector<DeviceTensor> outputs = preprocessing_.submit(inputs);
    batch_ = {outputs[0], outputs[1]};
  }
  return staging.raw;
}

std::int64_t DataLoader::picture_for(std::int64_t sample) {
  const std::int64_t count = std::ssize(recipe_.split.training);
  if (std::exchange(epoch_, sample / count) != sample / count) {
    order_ = recipe_.split.training;
    rng_.split(Order).split(epoch_).shuffle(std::span(order_));
  }
  return order_[sample % count];
}

const Batch& DataLoader::batch(std::int64_t step) {
  std::vector<SampleRequest> requests;
  for (std::int64_t sample = step * recipe_.batch; sample < (step + 1) * recipe_.batch; ++sample)
    requests.push_back({picture_for(sample), rng_.split(Augmentation).split(sample)});
  load(requests, static_cast<double>(step) / static_cast<double>(recipe_.steps));
  return *batch_;
}

std::unique_ptr<Evaluator> DataLoader::evaluate(const Model& model) {
  std::unique_ptr<Evaluator> evaluator = recipe_.make_evaluator();
  Session session(model, queue_, {.precision = Precision::Fp32});
  for (std::span left(recipe_.split.held_out); !left.empty();) {
    const std::int64_t count = std::min(std::ssize(left), recipe_.batch);
    std::vector<SampleRequest> requests;
    requests.reserve(recipe_.batch);
    for (std::int64_t i = 0; i < recipe_.batch; ++i) requests.push_back({left[i % count]});
    const RawBatch& raw = load(requests, 1);
    const Tensor input = queue_.read(batch_->input);
    const Tensor output = session.run({{model.info().inputs[0].name, input}})[0].converted(DataType::Float32);
    if (!std::ranges::all_of(output.values<float>(), [](float value) { return std::isfinite(value); }))
      fail("the model gives NaN or infinity on held-out pictures; use a lower learning rate");
    evaluator->add(raw, input, queue_.read(batch_->target), output, count);
    left = left.subspan(count);
  }
  return evaluator;
}

}  // namespace impasto::train
