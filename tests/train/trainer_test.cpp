#include <filesystem>
#include <fstream>

#include "impasto/network.h"
#include "train/finite_differences.h"

namespace impasto {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using enum Network::Activation;

/// Returns the model y = w * x, with w = 1.
Model linear_model() {
  ModelBuilder builder;
  builder.output("y", builder.add("MatMul", {builder.input("x", DataType::Float32, {kAny, 1}),
                                             builder.constant(filled({1, 1}, 1), "w")}));
  return builder.build();
}

Model small_cnn(std::int64_t inputs, std::int64_t outputs, Network::Activation activation = Tanh) {
  Network network({inputs, kAny, kAny}, inputs);
  const Network::Layer hidden =
      network.activate(network.instance_norm(network.convolution(network.input(), 16, {})), activation);
  return network.build(network.convolution(hidden, outputs, {}));
}

class Training : public OnEachDevice {
 protected:
  fs::path file() const {
    return fs::path(testing::TempDir()) / (std::string("a checkpoint é ") + GetParam());
  }
  void TearDown() override { fs::remove(file()); }

  Losses first_losses(const Model& model, const TrainerOptions& options, const Tensor& input,
                      const Tensor& target) const {
    Trainer trainer(model, Queue(Device("reference")), options);
    trainer.step(input, target);
    trainer.finish();
    return trainer.losses()[0];
  }

  NamedTensors gradients(const Model& model, const TrainerOptions& options, const Tensor& input,
                         const Tensor& target) const {
    Trainer trainer(model, queue(), options);
    trainer.step(input, target);
    return trainer.gradients();
  }
};

TEST_P(Training, OptimizersFollowTheirFormulas) {
  for (const Optimizer::Kind kind : {Optimizer::Kind::Sgd, Optimizer::Kind::Adam}) {
    Trainer trainer(linear_model(), queue(),
                    {.optimizer = {kind, 0.1, 0.8, 0.9}, .precision = Precision::Fp32});
    double weight = 1;
    double mean = 0;
    double square = 0;
    for (int step = 1; step <= 6; ++step) {
      trainer.set_rate(0.1 / step);
      trainer.step(filled({step % 2 + 1, 1}, 2), filled({step % 2 + 1, 1}, 6));
      const double gradient = 2 * (2 * weight - 6) * 2;
      mean = 0.8 * mean + (kind == Optimizer::Kind::Sgd ? 1 : 0.2) * gradient;
      square = 0.9 * square + 0.1 * gradient * gradient;
      const double adam = mean / (1 - std::pow(0.8, step)) / std::sqrt(square / (1 - std::pow(0.9, step)));
      weight -= 0.1 / step * (kind == Optimizer::Kind::Sgd ? mean : adam);
    }
    EXPECT_NEAR(floats_of(trainer.model().weight("w"))[0], weight, 1e-5);
    EXPECT_EQ(trainer.losses().size(), 6);
    EXPECT_FLOAT_EQ(trainer.losses()[0].loss, 16);
  }
}

TEST_P(Training, MuonStepsEquallyFarAlongEachSingularDirection) {
  // The gradient is diagonal, with singular values that are up to 20 times apart.
  for (const auto& [rows, columns] : {std::pair<std::int64_t, std::int64_t>(3, 5), {5, 3}}) {
    ModelBuilder builder;
    const std::string product = builder.add("MatMul", {builder.input("x", DataType::Float32, {kAny, rows}),
                                                       builder.constant(filled({rows, columns}, 0), "w")});
    builder.output("y", builder.add("Add", {product, builder.constant(filled({columns}, 0), "b")}));
    Tensor input = filled({3, rows}, 0);
    Tensor target = filled({3, columns}, 0);
    for (int i = 0; i < 3; ++i) {
      input.values<float>()[i * rows + i] = 1;
      target.values<float>()[i * columns + i] = std::array{2.0F, 0.5F, 0.1F}[i];
    }
    Trainer trainer(builder.build(), queue(),
                    {.optimizer = {Optimizer::Kind::Muon, 0.1}, .precision = Precision::Fp32});
    trainer.step(input, target);
    const std::vector<float> weights = floats_of(trainer.model().weight("w"));
    for (std::int64_t i = 0; i < rows * columns; ++i) {
      const bool is_diagonal = i / columns == i % columns;
      EXPECT_NEAR(weights[i] / (0.1 * 0.2 * std::sqrt(5)), is_diagonal ? 0.94 : 0, is_diagonal ? 0.27 : 1e-4);
    }
    EXPECT_NEAR(floats_of(trainer.model().weight("b"))[0], 0.1, 1e-5) << "A vector takes Adam's step.";
  }
}

TEST_P(Training, AConvolutionCanStartAsTheIdentity) {
  Network network({3, kAny, kAny});
  const Model model =
      network.build(network.convolution(network.input(), 3, {.gain = 0, .passes_input = true}));
  const Tensor input = spread({1, 3, 4, 5});
  EXPECT_THAT(floats_of(Session(model, queue(), {.precision = Precision::Fp32}).run({{"input", input}})[0]),
              testing::Pointwise(testing::FloatNear(1e-4), floats_of(input)));
}

TEST_P(Training, CrossEntropyTakesLogitsOrProbabilities) {
  Network network({4});
  const Network::Layer logits = network.dense(network.input(), 3);
  const Model plain = network.build(logits);
  const Model soft = network.build(network.activate(logits, Softmax));
  const Tensor input = spread({2, 4});
  const std::vector<float> probabilities =
      floats_of(Session(soft, Device("reference")).run({{"input", input}})[0]);
  const TrainerOptions options{.loss = Loss::CrossEntropy, .precision = Precision::Fp32};
  for (const Model& model : {plain, soft}) {
    for (const Tensor& target : {Tensor::integers({2, 0}), Tensor::floats({2, 3}, {0, 0, 1, 1, 0, 0})}) {
      EXPECT_NEAR(first_losses(model, options, input, target).loss,
                  -std::log(probabilities[2] * probabilities[3]) / 2, 1e-5);
      for (const auto& [name, gradient] : gradients(model, options, input, target))
        expect_finite_differences(model, name, gradient, [&](const Model& some) {
          return first_losses(some, options, input, target).loss;
        });
    }
  }
  EXPECT_THAT(refusal_of([&] { gradients(plain, options, input, Tensor::integers({3, 0})); }),
              HasSubstr("NaN"));
}

TEST_P(Training, EachAdversaryDescendsItsOwnLoss) {
  const Model model = small_cnn(2, 1);
  const Tensor input = spread({1, 2, 3, 4});
  const Tensor target = spread({1, 1, 3, 4}, 2, 3);
  for (const Model& critic : {small_cnn(3, 1), small_cnn(1, 1)}) {
    const TrainerOptions options{
        .loss = Loss::L1, .critic = critic, .loss_weight = 0.5, .precision = Precision::Fp32};
    for (const auto& [name, gradient] : gradients(model, options, input, target)) {
      if (name.starts_with("critic:")) {
        expect_finite_differences(critic, name.substr(7), gradient, [&](const Model& some) {
          return first_losses(model, {.critic = some}, input, target).critic;
        });
      } else {
        expect_finite_differences(model, name, gradient, [&](const Model& some) {
          const Losses losses = first_losses(some, options, input, target);
          return 0.5 * losses.loss + losses.adversarial;
        });
      }
    }
  }
}

TEST_P(Training, Fp16GivesNearlyTheSameGradients) {
  const Tensor input = spread({2, 8, 20, 20});
  const Tensor target = spread({2, 3, 20, 20}, 0, 1);
  const NamedTensors rough = gradients(small_cnn(8, 3), {.precision = Precision::Fp16}, input, target);
  for (const auto& [name, exact] :
       gradients(small_cnn(8, 3), {.precision = Precision::Fp32}, input, target)) {
    const auto [min, max] = std::ranges::minmax(exact.values<float>());
    EXPECT_THAT(floats_of(rough.at(name)),
                testing::Pointwise(testing::FloatNear(0.01F * std::max(-min, max)), floats_of(exact)))
        << name;
  }
}

TEST_P(Training, LossScalingRecoversFromFp16Overflow) {
  for (const Optimizer::Kind kind : {Optimizer::Kind::Adam, Optimizer::Kind::Muon}) {
    Trainer trainer(small_cnn(8, 3), queue(),
                    {.optimizer = {kind, 0.01}, .loss_weight = 1e5, .precision = Precision::Fp16});
    for (int step = 0; step < 40; ++step) trainer.step(spread({1, 8, 4, 4}), spread({1, 3, 4, 4}));
    trainer.finish();
    EXPECT_LT(trainer.losses().back().loss, trainer.losses()[0].loss / 4);
  }
}

TEST_P(Training, ResumesToTheSameBits) {
  const auto train_on = [](Trainer& trainer) {
    for (int seed = 0; seed < 3; ++seed)
      trainer.step(spread({2, 2, 6, 6}, -1, 1, seed), spread({2, 3, 6, 6}));
    return trainer.model();
  };
  for (const Optimizer::Kind kind : {Optimizer::Kind::Adam, Optimizer::Kind::Muon}) {
    const TrainerOptions options{.optimizer = {kind}, .critic = small_cnn(5, 1, LeakyRelu)};
    Trainer first(small_cnn(2, 3, Relu), queue(), options);
    train_on(first);
    first.save_checkpoint(file(), "a note\xff");
    Trainer second(small_cnn(2, 3, Relu), queue(), options);
    EXPECT_EQ(second.load_checkpoint(file()), "a note\xff");
    const Model expected = train_on(first);
    const Model resumed = train_on(second);
    for (const TensorInfo& weight : expected.weights())
      EXPECT_EQ(floats_of(resumed.weight(weight.name)), floats_of(expected.weight(weight.name)));
    ASSERT_EQ(second.losses().size(), 6);
    EXPECT_EQ(second.losses()[1].critic, first.losses()[1].critic);
  }
}

TEST_P(Training, ACheckpointLoadsAsItsModel) {
  Trainer trainer(small_cnn(2, 3, Relu), queue());
  trainer.step(spread({2, 2, 6, 6}), spread({2, 3, 6, 6}));
  trainer.save_checkpoint(file());
  const Model loaded = Model::load(file());
  const Model expected = trainer.model();
  for (const TensorInfo& weight : expected.weights())
    EXPECT_EQ(floats_of(loaded.weight(weight.name)), floats_of(expected.weight(weight.name)));
}

TEST_P(Training, ACriterionReplacesTheLoss) {
  ModelBuilder criterion;
  const Shape any{TensorInfo::kAnySize, 1};
  const std::string output = criterion.input("output", DataType::Float32, any);
  const std::string target = criterion.input("target", DataType::Float32, any);
  const std::string error = criterion.add("Sub", {output, criterion.add("Add", {target, target})});
  criterion.output("loss", criterion.add("Mul", {error, error}));
  Trainer with_criterion(linear_model(), queue(), {.criterion = criterion.build()});
  Trainer plain(linear_model(), queue());
  with_criterion.step(filled({2, 1}, 1), filled({2, 1}, 3));
  plain.step(filled({2, 1}, 1), filled({2, 1}, 6));
  for (const auto& [name, gradient] : plain.gradients())
    EXPECT_EQ(floats_of(with_criterion.gradients().at(name)), floats_of(gradient));
  EXPECT_EQ(with_criterion.losses()[0].loss, plain.losses()[0].loss);
  EXPECT_THAT(refusal_of([&] { Trainer(linear_model(), queue(), {.criterion = linear_model()}); }),
              HasSubstr("two inputs"));
}

TEST_P(Training, RefusesEveryDamagedCheckpoint) {
  Trainer trainer(linear_model(), queue());
  trainer.step(filled({1, 1}, 1), filled({1, 1}, 2));
  trainer.save_checkpoint(file());
  EXPECT_THAT(refusal_of([&] { Trainer(small_cnn(1, 1), queue()).load_checkpoint(file()); }),
              HasSubstr("another network"));
  const std::string whole(std::istreambuf_iterator<char>(std::ifstream(file(), std::ios::binary).rdbuf()),
                          {});
  const auto refusal = [&](const std::string& bytes) {
    std::ofstream(file(), std::ios::binary) << bytes;
    return refusal_of([&] { trainer.load_checkpoint(file()); });
  };
  for (std::size_t i = 0; i < whole.size(); ++i) {
    std::string changed = whole;
    changed[i] ^= 4;
    EXPECT_THAT(refusal(changed), HasSubstr(i == 8 ? "version 6" : "cannot resume")) << i;
    EXPECT_THAT(refusal(whole.substr(0, i)), HasSubstr("cut off")) << i;
  }
  EXPECT_EQ(refusal(whole), "none");
}

TEST_P(Training, NeverSavesWeightsWhoseLossIsNotFinite) {
  Trainer trainer(linear_model(), queue(), {.optimizer = {.rate = 1e30}, .precision = Precision::Fp32});
  trainer.step(filled({1, 1}, 1), filled({1, 1}, 2));
  EXPECT_THAT(refusal_of([&] { trainer.save_checkpoint(file()); }), HasSubstr("NaN or infinite"));
  EXPECT_FALSE(fs::exists(file()));
  EXPECT_THAT(refusal_of([&] { trainer.model(); }), HasSubstr("NaN or infinite"));
}

TEST_P(Training, NamesWhatDoesNotFit) {
  Trainer trainer(linear_model(), queue());
  EXPECT_THAT(refusal_of([&] { trainer.step(filled({2, 1}, 1), filled({2}, 1)); }),
              HasSubstr("needs [2, 1]"));
  EXPECT_THAT(refusal_of([&] { trainer.step(filled({2}, 1), filled({2}, 1)); }), HasSubstr("takes [?, 1]"));
  EXPECT_THAT(refusal_of([&] { Trainer(linear_model(), queue(), {.weights = {"v"}}); }),
              HasSubstr("no floating-point weight"));
  EXPECT_THAT(refusal_of([] {
                Network network({3, kAny, kAny});
                network.dense(network.input(), 2);
              }),
              HasSubstr("known size"));
}

INSTANTIATE_TEST_SUITE_P(, Training, testing::Values("cpu", "cuda"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace impasto
