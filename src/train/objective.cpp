#include "train/objective.h"

#include <numeric>

#include "backends/reference/reference_backend.h"
#include "base/elements.h"
#include "base/fail.h"
#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/movement.h"
#include "runtime/internals.h"
#include "train/gradients/gradients.h"

namespace impasto::train {
namespace {

using Kind = Reduce::Kind;

Value mean(const Value& x) {
  std::vector<int> axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return reshape(reduce(Kind::Mean, x, axes), {});
}

/// One-hot encodes class indices along axis 1. An index that is out of range gives NaN.
Value one_hot(const Value& classes, const Value& logits) {
  const Value numbers = along_axis(iota(*logits.builder, logits.shape[1]), 1, logits.rank());
  const Value hot =
      cast(map(Op::Equal, cast(insert_axis(classes, 1), DataType::Int64), numbers), DataType::Float32);
  return hot / reduce(Kind::Sum, hot, {1});
}

Value cross_entropy(const Value& logits, const Value& probabilities) {
  const Value shifted = logits - reduce(Kind::Max, logits, {1});
  const Value neg_log_softmax = map(Op::Log, reduce(Kind::Sum, map(Op::Exp, shifted), {1})) - shifted;
  return mean(reduce(Kind::Sum, neg_log_softmax * probabilities, {1}));
}

Value supervised_loss(Loss loss, const Value& output, const Value& target) {
  const bool has_classes = loss == Loss::CrossEntropy && !is_float(target.type);
  if (loss == Loss::CrossEntropy && output.rank() < 2)
    fail("scores of shape {} have no classes", to_string(output.shape));
  Shape expected = output.shape;
  if (has_classes) expected.erase(expected.begin() + 1);
  if (target.shape != expected)
    fail("the target has the shape {}, but the model's output needs {}", to_string(target.shape),
         to_string(expected));

  if (has_classes) return cross_entropy(output, one_hot(target, output));
  if (loss == Loss::CrossEntropy) return cross_entropy(output, to_float32(target));
  const Value error = output - cast(target, DataType::Float32);
  return mean(loss == Loss::L1 ? map(Op::Abs, error) : error * error);
}

Value criterion_loss(const Model& criterion, const Value& output, const Value& target) {
  const Graph& graph = Internals::state(criterion).graph;
  const std::array inputs{cast(output, graph.inputs[0].type), cast(target, graph.inputs[1].type)};
  return mean(to_float32(lower_into(*output.builder, graph, inputs)[0]));
}

/// Returns the binary cross-entropy of logits against the label 1, which stands for a real picture.
Value bce_with_ones(const Value& logits) { return mean(map(Op::Softplus, map(Op::Neg, logits))); }

}  // namespace

Objective::Objective(const Model& given, const TrainerOptions& options)
    : model(given, options.weights, options.loss == Loss::CrossEntropy),
      criterion(options.criterion),
      loss(options.loss),
      loss_weight(options.loss_weight) {
  if (options.critic) critic.emplace(*options.critic, std::vector<std::string>(), false);
  if (criterion && criterion->info().inputs.size() != 2)
    fail("a criterion has two inputs, the output and the target, not {}", criterion->info().inputs.size());
}

Program Objective::program(const TensorInfo& batch, const TensorInfo& target,
                           int planar_channel_limit) const {
  ProgramBuilder builder(evaluate_reference, planar_channel_limit, ProgramBuilder::Purpose::Training);
  const std::vector<Value> weights = model.add_weights(builder);
  const std::vector<Value> critic_weights = critic ? critic->add_weights(builder) : std::vector<Value>();
  const Value input = builder.add_input("batch", batch.type, batch.shape, nullptr);
  const Value wanted = builder.add_input("target", target.type, target.shape, nullptr);
  const Value scale = builder.add_input("loss scale", DataType::Float32, {}, nullptr);
  if (input.count() == 0) fail("the batch is empty");

  const Value output = model.apply(input, weights);
  builder.name_steps("loss");
  const Value error =
      criterion ? criterion_loss(*criterion, output, wanted) : supervised_loss(loss, output, wanted);
  Value adversarial = filled(builder, DataType::Float32, {}, 0);
  Value critic_loss = adversarial;
  if (critic) {
    const Shape& seen = critic->model().info().inputs[0].shape;
    const bool sees_input = seen.size() > 1 && output.rank() > 1 && seen[1] > output.shape[1];
    const auto score = [&](const Value& picture) {
      return critic->apply(sees_input ? concat({cast(input, picture.type), picture}, 1) : picture,
                           critic_weights);
    };
    const Value fake = score(output);
    const Value real = score(cast(wanted, DataType::Float32));
    builder.name_steps("adversarial loss");
    adversarial = bce_with_ones(fake);
    critic_loss = bce_with_ones(real) + bce_with_ones(map(Op::Neg, fake));
  }

  const auto add_gradients = [&](const Value& total, std::span<const Value> own) {
    for (const Value& gradient : gradients_of(total, scale, own))
      builder.add_output(gradient, DataType::Float32);
  };
  add_gradients(error * loss_weight + adversarial, weights);
  if (critic) add_gradients(critic_loss, critic_weights);
  for (const Value& each : {error, adversarial, critic_loss}) builder.add_output(each, DataType::Float32);
  return std::move(builder).finish();
}

}  // namespace impasto::train
