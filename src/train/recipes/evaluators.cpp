#include "train/recipes/evaluators.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/shape.h"
#include "train/report/canvas.h"

namespace impasto::train {
namespace {

constexpr std::int64_t kGap = 6;

class AccuracyEvaluator final : public Evaluator {
 public:
  explicit AccuracyEvaluator(std::int64_t classes) : rows_(std::min(classes, kMaxRows)) {}

  void add(const RawBatch& raw, const Tensor& /*input*/, const Tensor& target, const Tensor& output,
           std::int64_t count) override {
    for (std::int64_t i = 0; i < count; ++i, ++seen_) {
      const std::span<const float> scores = sample_of(output, i).values<float>();
      const auto predicted = std::ranges::max_element(scores) - scores.begin();
      const bool is_correct = predicted == target.values<std::int64_t>()[i];
      correct_ += is_correct ? 1 : 0;
      if (predicted < std::ssize(rows_) && std::ssize(rows_[predicted]) < kColumns)
        rows_[predicted].push_back({sample_of(raw.pixels, i).converted(DataType::UInt8), is_correct});
    }
  }

  std::string score() const override {
    return fmt::format("accuracy {:.2f}% on {} held-out pictures",
                       100 * static_cast<double>(correct_) / static_cast<double>(seen_), seen_);
  }

  Tensor sample_grid() const override {
    constexpr std::int64_t kSide = 56;
    constexpr std::int64_t kCell = kSide + kGap;
    constexpr std::int64_t kLeft = 3 * Canvas::kLetterWidth + kGap;
    Canvas canvas({kLeft + kColumns * kCell, std::ssize(rows_) * kCell + kGap});
    for (std::int64_t row = 0; row < std::ssize(rows_); ++row) {
      const std::int64_t top = kGap + row * kCell;
      canvas.write(std::to_string(row), {kGap, top + kSide / 2}, {60, 60, 60});
      for (std::int64_t left = kLeft; const auto& [pixels, is_correct] : rows_[row]) {
        if (!is_correct) canvas.fill({left - kGap / 2, top - kGap / 2}, {kCell, kCell}, {230, 30, 30});
        canvas.paste(pixels, {left, top}, {kSide, kSide});
        left += kCell;
      }
    }
    return canvas.pixels();
  }

 private:
  static constexpr std::int64_t kMaxRows = 20;
  static constexpr std::int64_t kColumns = 14;

  struct Prediction {
    Tensor pixels;
    bool is_correct;
  };

  std::vector<std::vector<Prediction>> rows_;
  std::int64_t seen_ = 0;
  std::int64_t correct_ = 0;
};

Tensor decoded(const Tensor& planes, const PixelEncoding& encoding) {
  const auto& [gains, offsets] = encoding.normalization;
  const std::int64_t pixels = planes.count() / 3;
  Tensor picture(DataType::UInt8, {planes.shape()[1], planes.shape()[2], 3});
  for (std::int64_t plane = 0; plane < 3; ++plane) {
    for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
      const double level =
          (planes.values<float>()[plane * pixels + pixel] - offsets[plane % offsets.size()]) /
          gains[plane % gains.size()];
      picture.values<std::uint8_t>()[pixel * 3 + (encoding.is_bgr ? 2 - plane : plane)] =
          std::lrint(std::clamp(level, 0.0, kWhite));
    }
  }
  return picture;
}

/// The number of samples that a grid of pictures shows.
constexpr std::int64_t kShown = 8;

Tensor grid_of(const std::vector<Tensor>& pictures) {
  constexpr std::int64_t kMinSide = 192;
  const std::int64_t own = pictures.back().shape()[0];
  const std::int64_t side = own * divide_up(kMinSide, own);
  const std::int64_t columns = std::min<std::int64_t>(std::ssize(pictures), 6);
  Canvas canvas(
      {columns * (side + kGap) + kGap, divide_up(std::ssize(pictures), columns) * (side + kGap) + kGap});
  for (std::int64_t i = 0; i < std::ssize(pictures); ++i)
    canvas.paste(pictures[i], {kGap + i % columns * (side + kGap), kGap + i / columns * (side + kGap)},
                 {side, side});
  return canvas.pixels();
}

class PsnrEvaluator final : public Evaluator {
 public:
  explicit PsnrEvaluator(const PictureModel& model) : input_(model.input), output_(model.output) {}

  void add(const RawBatch& /*raw*/, const Tensor& input, const Tensor& target, const Tensor& output,
           std::int64_t count) override {
    for (std::int64_t i = 0; i < count; ++i, ++seen_) {
      const Tensor predicted = decoded(sample_of(output, i), output_);
      const Tensor expected = decoded(sample_of(target, i), output_);
      for (std::int64_t k = 0; k < predicted.count(); ++k) {
        const int error = predicted.values<std::uint8_t>()[k] - expected.values<std::uint8_t>()[k];
        mse_sum_ += static_cast<double>(error * error) / static_cast<double>(predicted.count());
      }
      if (seen_ < kShown)
        shown_.insert(shown_.end(), {decoded(sample_of(input, i), input_), predicted, expected});
    }
  }

  std::string score() const override {
    return fmt::format("PSNR {:.2f} dB on {} held-out picture{}",
                       10 * std::log10(kWhite * kWhite * static_cast<double>(seen_) / mse_sum_), seen_,
                       seen_ == 1 ? "" : "s");
  }

  Tensor sample_grid() const override { return grid_of(shown_); }

 private:
  PixelEncoding input_;
  PixelEncoding output_;
  std::vector<Tensor> shown_;
  std::int64_t seen_ = 0;
  double mse_sum_ = 0;  ///< The sum of the pictures' mean squared errors.
};

class CriterionEvaluator final : public Evaluator {
 public:
  CriterionEvaluator(const PictureModel& model, const Model& criterion)
      : input_(model.input), output_(model.output), criterion_(criterion, Device("cpu")) {}

  void add(const RawBatch& /*raw*/, const Tensor& input, const Tensor& target, const Tensor& output,
           std::int64_t count) override {
    const Tensor loss = criterion_.run({{"output", output}, {"target", target}})[0];
    loss_sum_ += loss.values<float>()[0] * static_cast<double>(count);
    for (std::int64_t i = 0; i < count; ++i) {
      if (seen_++ < kShown)
        shown_.insert(shown_.end(),
                      {decoded(sample_of(input, i), input_), decoded(sample_of(output, i), output_)});
    }
  }

  std::string score() const override {
    return fmt::format("a loss of {:.4f} on {} held-out picture{}", loss_sum_ / static_cast<double>(seen_),
                       seen_, seen_ == 1 ? "" : "s");
  }

  Tensor sample_grid() const override { return grid_of(shown_); }

 private:
  PixelEncoding input_;
  PixelEncoding output_;
  Session criterion_;
  std::vector<Tensor> shown_;
  std::int64_t seen_ = 0;
  double loss_sum_ = 0;
};

}  // namespace

std::unique_ptr<Evaluator> make_accuracy_evaluator(std::int64_t classes) {
  return std::make_unique<AccuracyEvaluator>(classes);
}
std::unique_ptr<Evaluator> make_psnr_evaluator(const PictureModel& model) {
  return std::make_unique<PsnrEvaluator>(model);
}
std::unique_ptr<Evaluator> make_criterion_evaluator(const PictureModel& model, const Model& criterion) {
  return std::make_unique<CriterionEvaluator>(model, criterion);
}

}  // namespace impasto::train
